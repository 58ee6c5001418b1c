"""The token rules, for addresses that a test must not really listen on."""

import pytest
from starlette.datastructures import Headers

from monitor.errors import Refused, UserError
from monitor.settings import Settings
from monitor.web.access import Access
from monitor.web.token import read_token


def verdict(address, token, **headers):
    try:
        Access(address, token).check(Headers({"host": "localhost:8000"} | headers))
    except Refused as refused:
        return refused.code
    return "in"


@pytest.mark.parametrize("address", ["0.0.0.0:8000", "[::]:8000", "10.0.0.5:80", "plant-pc:8000"])
def test_beyond_loopback_nobody_gets_in_without_the_token(address):
    for guess in ("", "Bearer", "Bearer ", "Bearer None"):
        assert verdict(address, None, authorization=guess) == "no_token_set"
    assert verdict(address, "secret") == "token_needed"
    assert verdict(address, "secret", authorization="Bearer secrét") == "wrong_token"
    assert verdict(address, "secret", authorization="bearer secret", host="plant-pc") == "in"
    foreign = {"authorization": "Bearer secret", "origin": "https://plant.example"}
    assert verdict(address, "secret", **foreign) == "bad_origin"


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9000", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_needs_no_token_unless_one_is_set(host):
    assert verdict("127.0.0.1:8000", None, host=host, origin=f"http://{host}") == "in"
    assert verdict("127.0.0.1:8000", "secret", host=host) == "token_needed"


def test_a_token_file_may_be_saved_by_any_editor_but_not_be_empty(tmp_path):
    settings = Settings(token_file=tmp_path / "token")
    settings.token_file.write_bytes(b"\xef\xbb\xbfsecret\r\n")
    assert read_token(settings) == "secret"
    for content in (b"\n", b"secret\nmore", b"secret\xff"):
        settings.token_file.write_bytes(content)
        with pytest.raises(UserError, match="one line") as error:
            read_token(settings)
        assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("9000", "127.0.0.1:9000"),
        (":9000", "127.0.0.1:9000"),
        ("http://localhost:9000/", "localhost:9000"),
        ("[::1]:9000", "[::1]:9000"),
    ],
)
def test_an_address_is_taken_as_people_write_it(given, address):
    assert Settings(http=given).http == address


@pytest.mark.parametrize("given", ["localhost", "a:0", "a:70000", "a:80/api", "me:secret@a:80", ""])
def test_a_bad_address_says_how_to_write_one(given):
    with pytest.raises(ValueError, match="HOST:PORT") as error:
        Settings(http=given)
    assert "secret" not in str(error.value)
