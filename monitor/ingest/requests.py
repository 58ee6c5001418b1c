"""Reads feedback and commands. One that cannot be read still gets an item, for its receipt."""

import re
from difflib import get_close_matches
from math import isnan
from typing import Any

from monitor.errors import Refused
from monitor.ingest.items import BadRequest, Command, Feedback
from monitor.ingest.names import TIME_KEYS, channel_name, quoted
from monitor.ingest.timestamps import LAST_SECOND, epoch_seconds
from monitor.ingest.values import LARGEST, number, parse
from monitor.message import Message

COMMANDS = ("ack", "shelve", "unshelve", "rebaseline", "service", "resume")
LONGEST_ID = 256
LONGEST_TEXT = 4000

_LABELS = {"alarm": 1, "1": 1, "+1": 1, "true": 1, "normal": -1, "-1": -1, "0": -1, "false": -1}
_DURATION = re.compile(r"([\d.]{1,20}) ?(s|m|min|h|d)")
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def read_request(
    kind: str, machine: str, message: Message, most_bytes: int
) -> Feedback | Command | BadRequest:
    """`kind` is "feedback" or "command"."""
    head: dict[str, Any] = {"machine": machine, "received": message.received_at}
    try:
        if len(message.payload) > most_bytes:
            raise Refused("too_large", f"the payload is over {most_bytes} bytes")
        document = parse(message.payload)
        if not isinstance(document, dict):
            raise ValueError(f"send one JSON object, not {quoted(document)}")
        fields = {key.lower(): value for key, value in document.items() if value is not None}
        head["id"] = _text(fields, "id", LONGEST_ID)
        head["by"] = _text(fields, "by", LONGEST_ID) or ""
        head["note"] = _text(fields, "note", LONGEST_TEXT) or ""
        return _feedback(fields, head) if kind == "feedback" else _command(fields, head)
    except Refused as refusal:
        return BadRequest(**head, code=refusal.code, reason=str(refusal))
    except ValueError as error:
        return BadRequest(**head, code=f"bad_{kind}", reason=str(error))


def _feedback(fields: dict[str, Any], head: dict[str, Any]) -> Feedback:
    targets = {
        "alarm_id": _text(fields, "alarm_id", LONGEST_ID),
        "ts": _time(fields, "ts"),
        "stretch": _stretch(fields),
        "reading": _example(fields["reading"]) if "reading" in fields else None,
        "retract": _text(fields, "retract", LONGEST_ID),
    }
    given: dict[str, Any] = {key: value for key, value in targets.items() if value is not None}
    if len(given) != 1:
        raise ValueError(
            f"give exactly one target, not {len(given)}: alarm_id, ts, from with to, reading "
            "or retract"
        )
    if "retract" in given:
        if "label" in fields:
            raise ValueError("retract takes no label")
        return Feedback(**head, **given)
    accept = fields.get("accept", False)
    if not isinstance(accept, bool):
        raise ValueError(f"accept must be true or false, not {quoted(accept)}")
    return Feedback(**head, **given, label=_label(fields.get("label")), accept=accept)


def _command(fields: dict[str, Any], head: dict[str, Any]) -> Command:
    command: Any = (_text(fields, "command", LONGEST_ID) or "").strip().lower()
    if command not in COMMANDS:
        close = get_close_matches(command, COMMANDS, 1, 0.4)
        raise ValueError(
            f"command must be one of {', '.join(COMMANDS)}, not {quoted(command)}"
            + (f"; did you mean {close[0]!r}?" if close else "")
        )
    alarm_id = _text(fields, "alarm_id", LONGEST_ID)
    # Without an id a command covers the whole machine, which a slip must not bring about.
    slips = [key for key in fields if key.startswith("alarm")]
    if slips and not alarm_id and command in ("ack", "shelve", "unshelve"):
        raise ValueError(
            f"{quoted(slips[0])} names no alarm; give its id as alarm_id, or leave that out "
            "for all of the machine's alarms"
        )
    until = _time(fields, "until")
    if "duration" in fields:
        if until is not None:
            raise ValueError("give until or duration, not both")
        until = head["received"] + _duration(fields["duration"])
    return Command(
        **head,
        command=command,
        alarm_id=alarm_id,
        reason=_text(fields, "reason", LONGEST_TEXT) or "",
        until=until,
    )


def _text(fields: dict[str, Any], key: str, longest: int) -> str | None:
    value = fields.get(key, "")
    if type(value) not in (str, int, float) or len(str(value)) > longest:
        raise ValueError(f"{key} must be text of at most {longest} characters, not {quoted(value)}")
    return str(value) or None


def _label(value: object) -> int:
    word = f"{value:g}" if isinstance(value, float) else value
    if isinstance(word, (str, int)) and (label := _LABELS.get(str(word).strip().lower())):
        return label
    found = "it is missing" if value is None else f"it is {quoted(value)}"
    raise ValueError(f'label must be "alarm" or "normal"; {found}')


def _time(fields: dict[str, Any], key: str) -> float | None:
    if key not in fields:
        return None
    if 0 <= (seconds := epoch_seconds(fields[key])) < LAST_SECOND:
        return seconds
    raise ValueError(f"{key} must be an epoch time or ISO 8601, not {quoted(fields[key])}")


def _stretch(fields: dict[str, Any]) -> tuple[float, float] | None:
    start, end = _time(fields, "from"), _time(fields, "to")
    if start is None and end is None:
        return None
    if start is None or end is None:
        raise ValueError("a stretch needs both from and to")
    if start > end:
        raise ValueError("from is later than to")
    return start, end


def _example(reading: object) -> dict[str, float]:
    example = {}
    for key, raw in reading.items() if isinstance(reading, dict) else ():
        name, value = channel_name(key), number(raw)
        if name and name not in TIME_KEYS and abs(value) <= LARGEST:
            example[name] = value
    if not example:
        raise ValueError('reading must hold a number, such as {"temperature": 61.2}')
    return example


def _duration(value: object) -> float:
    seconds = number(value)
    if isnan(seconds) and isinstance(value, str) and (match := _DURATION.fullmatch(value.strip())):
        seconds = number(match[1]) * _SECONDS[match[2]]
    if 0 < seconds < LAST_SECOND / 10:
        return seconds
    raise ValueError(f'duration must be seconds above 0 or such as "8h", not {quoted(value)}')
