"""Says in plain words why a connection failed, and what to check."""

import socket
import ssl

from paho.mqtt.client import WebsocketConnectionError
from paho.mqtt.reasoncodes import ReasonCode

CLOSED = "the broker closed the connection"
SILENT = "the broker did not answer"
SHARED_ID = "another client is probably using the same client id; give each its own"
OLD_PROTOCOL = "the broker does not speak this version of MQTT; check broker.protocol"
FAILURE = 0x80
"""Reason codes from this one up are failures."""
_LOGIN = "the broker refused the login; check broker.username and the password"
_CODES = {
    0x84: OLD_PROTOCOL,
    0x85: "the broker refused the client id; set broker.client_id",
    0x86: _LOGIN,
    0x87: f"{_LOGIN}, and that this user is authorized",
    0x8E: f"the session was taken over: {SHARED_ID}",
}


def of_code(code: ReasonCode) -> str:
    return _CODES.get(code.value, f"the broker said: {str(code).lower()}")


def of_refusal(code: int) -> str:
    """Why a published message was refused."""
    known = {0x87: "this user may not publish on the topic", 0x97: "a quota is used up"}
    return known.get(code, f"MQTT reason code {code:#x}")


def of_error(error: Exception) -> str:
    match error:
        case socket.gaierror():
            return "the host name was not found"
        case ConnectionRefusedError():
            return "connection refused; is the broker running, and on this port?"
        case TimeoutError():
            return "the connection timed out; check the address and any firewall"
        case ssl.SSLCertVerificationError():
            return (
                f"the broker's certificate is not trusted ({error.verify_message}); "
                "check broker.ca_file and the host name"
            )
        case ssl.SSLError() if "ALERT" in (error.reason or ""):
            return (
                f"the broker refused the TLS handshake ({error.reason.lower().replace('_', ' ')}); "
                "check broker.cert_file"
            )
        case WebsocketConnectionError():
            return "the WebSocket handshake failed; check the URL's scheme, port and path"
        case ConnectionResetError() | BrokenPipeError() | ssl.SSLEOFError():
            return CLOSED
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); does this port use TLS?"
        case OSError() if error.strerror:
            return error.strerror.lower()
    return str(error)
