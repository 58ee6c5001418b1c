"""Reads the token that guards the API, for the daemon and for its clients."""

import re

from monitor.errors import UserError
from monitor.settings import Settings


def read_token(settings: Settings) -> str | None:
    where, token = "the token", settings.token.get_secret_value() if settings.token else ""
    if not token and settings.token_file:
        where = f"token_file {settings.token_file}"
        try:
            token = settings.token_file.read_text("utf-8-sig", errors="replace")
        except OSError as error:
            raise UserError(f"cannot read {where}: {error.strerror}") from None
    elif not token:
        return None
    if not re.fullmatch(r"[ -~]{1,1024}", token := token.strip()):
        raise UserError(f"{where} must be one line of 1 to 1,024 printable ASCII characters")
    return token
