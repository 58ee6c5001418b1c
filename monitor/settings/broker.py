"""How to reach the MQTT broker."""

from pathlib import Path
from typing import Any, Literal, NamedTuple, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from monitor.settings.section import Section

PORTS = {"mqtt": 1883, "mqtts": 8883, "ws": 80, "wss": 443}
ALIASES = {"tcp": "mqtt", "ssl": "mqtts", "tls": "mqtts"}


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> Self:
        # Errors never repeat the URL, since a mistyped one may hold a password.
        example = "write it like mqtt://broker.example:1883"
        try:
            parts = urlsplit(url if "://" in url else f"mqtt://{url}")
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise ValueError(f"the host or port is not valid; {example}") from None
        scheme = ALIASES.get(parts.scheme, parts.scheme)
        if scheme not in PORTS:
            raise ValueError("the URL must start with mqtt://, mqtts://, ws:// or wss://")
        if not host or " " in host or port == 0:
            raise ValueError(f"the host or port is not valid; {example}")
        path = (parts.path or "/mqtt") + (f"?{parts.query}" if parts.query else "")
        return cls(scheme, host, port or PORTS[scheme], path)

    @property
    def tls(self) -> bool:
        return self.scheme in ("mqtts", "wss")

    @property
    def websocket(self) -> bool:
        return self.scheme in ("ws", "wss")

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


class Broker(Section):
    url: str = "mqtt://127.0.0.1:1883"
    """mqtt://, mqtts:// (TLS), ws:// or wss:// (WebSockets), or just host:port."""
    client_id: str | None = Field(default=None, min_length=1, max_length=256)
    """Unset, it is made once for each state folder. Two clients with one id evict each other."""
    username: str | None = Field(default=None, max_length=16_000)
    password: SecretStr | None = Field(default=None, max_length=16_000)
    """Better kept out of this file: set MONITOR_BROKER__PASSWORD, or use password_file."""
    password_file: Path | None = None
    """Holds the password alone. Like the certificates, it is read again on every connect."""
    ca_file: Path | None = None
    """The authority that signed the broker's certificate, in PEM. Unset, the system's are used."""
    cert_file: Path | None = None
    """A client certificate, in PEM."""
    key_file: Path | None = None
    """Its unencrypted key, unless that is in cert_file."""
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    """With "auto", MQTT 3.1.1 is used only if the broker cannot speak MQTT 5."""
    keepalive: int = Field(default=30, ge=1, le=65_535)
    """Seconds. A dead connection is noticed within one and a half times this."""
    session_expiry: int = Field(default=7 * 86_400, ge=0, le=2**32 - 1)
    """Seconds for which an MQTT 5 broker keeps messages while the daemon is away."""

    @property
    def address(self) -> Address:
        return Address.parse(self.url)

    @model_validator(mode="before")
    @classmethod
    def _login_out_of_url(cls, data: Any) -> Any:
        """Move `user:password@` to their own keys, so that the URL is safe to show."""
        url = data.get("url") if isinstance(data, dict) else None
        if not isinstance(url, str) or "@" not in url:
            return data
        scheme, rest = url.split("://", 1) if "://" in url else ("mqtt", url)
        login, _, place = rest.rpartition("@")
        username, _, password = login.partition(":")
        given = {"username": unquote(username), "password": unquote(password)}
        return data | {"url": f"{scheme}://{place}"} | {k: v for k, v in given.items() if v}

    @field_validator("url")
    @classmethod
    def _valid_url(cls, url: str) -> str:
        Address.parse(url.strip())
        return url.strip()

    @field_validator("protocol", mode="before")
    @classmethod
    def _unquoted_five(cls, protocol: Any) -> Any:
        return "5" if protocol in (5, "5.0") else protocol

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.password and self.password_file:
            raise ValueError("set password or password_file, not both")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if (self.ca_file or self.cert_file) and not self.address.tls:
            raise ValueError("certificates need a url that starts with mqtts:// or wss://")
        return self
