"""How gateways and workers reach RabbitMQ and PostgreSQL. A single daemon reads none of it."""

import re

from pydantic import Field, SecretStr, ValidationInfo, field_validator

from monitor.settings.section import Section

_SCHEMES = {"rabbitmq": ("amqp", "amqps"), "postgres": ("postgresql", "postgres")}


class Cluster(Section):
    rabbitmq: SecretStr | None = None
    """amqp://user:password@host:5672/vhost. For several nodes, put commas between their URLs."""
    postgres: SecretStr | None = None
    """postgresql://user:password@host:5432/database, with any of libpq's options."""
    plant: str | None = None
    """The name of a gateway's plant. No two plants may share one."""
    shards: int | None = Field(default=None, ge=1, le=256)
    """Into how many parts a new plant is split, for good. Unset, a new plant has one."""

    @field_validator("plant")
    @classmethod
    def _valid_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
            raise ValueError("use up to 64 of A-Z, a-z, 0-9, - and _, from a letter or digit")
        return name

    @field_validator("rabbitmq", "postgres")
    @classmethod
    def _valid_urls(cls, secret: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        """A password that is not escaped would be read as a host, and then shown in errors."""
        if secret is None:
            return None
        schemes, text = _SCHEMES[str(info.field_name)], secret.get_secret_value()
        for url in text.split(",") if info.field_name == "rabbitmq" else [text]:
            scheme, _, rest = url.strip().partition("://")
            if scheme not in schemes or set("@/?#") & set(rest.rpartition("@")[0]):
                raise ValueError(
                    f"write it like {schemes[0]}://user:password@host, and write any of "
                    "@ / ? # , % in a password as %40 %2F %3F %23 %2C %25"
                )
        return secret
