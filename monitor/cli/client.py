"""How the operating commands reach a running daemon."""

import getpass
import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from monitor.cli.config import config_option, load_settings
from monitor.cli.terminal import printable
from monitor.errors import UserError
from monitor.settings.http import Endpoint
from monitor.web.token import read_token

TIMEOUT_SECONDS = 40
EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def _login() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a number that has no name
        return None


by_option = click.option(
    "--by", default=_login, help="Who does it, for the journal. Default: your login."
)


class Client:
    def __init__(self, config: Path | None, http: str | None, as_json: bool) -> None:
        self._as_json = as_json
        self._tls = bool(http and http.startswith("https://"))  # through a reverse proxy
        if http and self._tls:
            place = urlsplit(http).netloc
            http = place if place.rpartition(":")[2].isdigit() else f"{place}:443"
        settings = load_settings(config, http=http)
        host, port = Endpoint.parse(settings.http)
        self._endpoint = Endpoint(EVERY_ADDRESS.get(host, host), port)
        self._token = read_token(settings)

    def get(self, *path: str, **query: Any) -> Any:
        with self.open("GET", *path, **query) as response:
            return json.load(response)

    def post(self, *path: str, **body: Any) -> Any:
        with self.open("POST", *path, body=json.dumps(_given(body)).encode()) as response:
            return json.load(response)

    @contextmanager
    def open(
        self, method: str, *path: str, body: bytes = b"", wait: int = TIMEOUT_SECONDS, **query: Any
    ) -> Iterator[HTTPResponse]:
        """`path` is what follows /api, level by level. A refusal raises UserError."""
        url = "/".join(["/api", *(quote(level, safe="", errors="replace") for level in path)])
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        kind = HTTPSConnection if self._tls else HTTPConnection
        with closing(kind(*self._endpoint, timeout=wait)) as connection:
            try:
                target = f"{url}?{urlencode(_given(query), errors='replace')}"
                connection.request(method, target, body or None, headers)
                response = connection.getresponse()
            except OSError as error:
                raise UserError(
                    f"no daemon answers at {self._endpoint}: {error.strerror or error}. "
                    "Start one with `monitor run`, or say where it is with --http or --config"
                ) from None
            except HTTPException:
                raise self._stranger() from None
            try:
                if response.status != 200:
                    raise _refused(json.load(response))
                yield response
            except (json.JSONDecodeError, UnicodeDecodeError, LookupError):
                raise self._stranger() from None
            except (HTTPException, ConnectionResetError, TimeoutError):
                raise UserError(f"the daemon at {self._endpoint} broke off its answer") from None

    def show(self, result: object, lines: Callable[[], list[str]]) -> None:
        """Print the result as JSON if that was asked for, and otherwise these lines."""
        click.echo(json.dumps(result) if self._as_json else "\n".join(map(printable, lines())))

    def _stranger(self) -> UserError:
        return UserError(f"what answers at {self._endpoint} is not sensor-monitor; check --http")


def operating(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that find the daemon, and passes a Client as the first argument."""

    @click.option("--http", metavar="HOST:PORT", help="The daemon. Default: 127.0.0.1:8000.")
    @config_option
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @click.pass_context
    @wraps(command)
    def connected(context: click.Context, /, **options: Any) -> None:
        if context.invoked_subcommand:
            return
        outer = context.parent.params if context.parent else {}
        own: list[Any] = [
            options.pop(key) or outer.get(key) for key in ("config", "http", "as_json")
        ]
        command(Client(*own), **options)

    return connected


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _refused(receipt: dict[str, str]) -> UserError:
    if receipt["code"] == "token_needed":
        return UserError("the daemon needs its token: set MONITOR_TOKEN, or token_file in --config")
    return UserError(printable(receipt["reason"]))
