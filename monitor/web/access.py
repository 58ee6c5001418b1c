"""Who may ask what.

Without a token, only programs on this computer get in. A web page runs here too, so Host and
Origin are checked: it can neither post across sites nor point its own name at loopback.
"""

from hmac import compare_digest

from starlette.datastructures import Headers

from monitor.errors import Refused
from monitor.settings.http import Endpoint, is_loopback


class Access:
    def __init__(self, address: str, token: str | None) -> None:
        self._token = token
        self.closed = token is None and not is_loopback(Endpoint.parse(address).host)
        """Off loopback with no token, nobody gets in."""

    def check(self, headers: Headers) -> None:
        """Raises Refused."""
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refused("bad_origin", "the Origin header names another site than Host does")
        if self.closed:
            raise Refused(
                "no_token_set",
                "the daemon listens beyond loopback and has no token; "
                "start it with MONITOR_TOKEN or token_file set",
            )
        if self._token is None:
            name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
            if not is_loopback(name):
                text = "the Host header must be localhost or a loopback address, or set a token"
                raise Refused("bad_host", text)
            return
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Refused("token_needed", "a token is needed, as 'Authorization: Bearer TOKEN'")
        if not compare_digest(given.strip().encode(), self._token.encode()):
            raise Refused("wrong_token", "the token is wrong")
