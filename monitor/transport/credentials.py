"""Reads the password and certificates that the broker's settings name."""

import ssl

from monitor.errors import UserError
from monitor.settings.broker import Broker


def password(broker: Broker) -> str | None:
    if broker.password_file is None:
        return broker.password.get_secret_value() if broker.password else None
    where = f"broker.password_file {broker.password_file}"
    try:
        lines = broker.password_file.read_text("utf-8-sig").strip().split("\n")
    except OSError as error:
        raise UserError(f"cannot read {where}: {error.strerror}") from None
    except UnicodeError:
        raise UserError(f"{where} is not UTF-8 text") from None
    if len(lines) > 1 or not 0 < len(lines[0].encode()) < 2**16:
        raise UserError(f"{where} must hold the password alone, on one line")
    return lines[0]


def tls_context(broker: Broker) -> ssl.SSLContext | None:
    if not broker.address.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        cause = "it is not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UserError(f"cannot use broker.ca_file {broker.ca_file}: {cause}") from None
    # Python 3.13 began to refuse the home-made authorities that most plant brokers use.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.cert_file:
        try:
            # An empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            mismatch = "they must be a PEM certificate and its own unencrypted key"
            raise UserError(
                f"cannot use broker.cert_file {broker.cert_file} with the key in "
                f"{broker.key_file or 'the same file'}: "
                f"{mismatch if isinstance(error, ssl.SSLError) else error.strerror}"
            ) from None
    return context
