"""Where the console, API and metrics are served."""

from ipaddress import ip_address
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator


class Endpoint(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Takes HOST:PORT, with or without http://. A port alone is on loopback."""
        text = text.strip().removeprefix("http://").removesuffix("/")
        try:
            parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
            host, port = parts.hostname or "127.0.0.1", parts.port
            host.encode("idna")
            if not port or parts.netloc.strip(":") != text.strip(":") or "@" in text:
                raise ValueError
        except ValueError:
            raise ValueError("write it as HOST:PORT, such as 127.0.0.1:8000") from None
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


HostAndPort = Annotated[str, AfterValidator(lambda text: str(Endpoint.parse(text)))]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
