"""Reads what `mosquitto_sub -F %j` wrote."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import orjson

from monitor.errors import UserError
from monitor.ingest.timestamps import LAST_SECOND, epoch_seconds
from monitor.message import Message
from monitor.offline.sheets import naming, open_text

BATCH = 1000
LONGEST_LINE = 1 << 24
_SHAPE = "a JSON object with tst, topic and payload"


def is_recording(path: Path) -> bool:
    if not path.is_file():
        raise UserError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    with naming(path), open_text(path, errors="replace") as (text, _):
        start = text.read(64).lstrip()
    named = {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}
    return bool(named) or start.startswith("{")


class Recordings:
    """Several recordings are merged by arrival time."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.notes: list[str] = []
        self._shares = dict.fromkeys(paths, 0.0)

    @property
    def progress(self) -> float:
        return sum(self._shares.values()) / len(self._shares)

    def batches(self) -> Iterator[list[Message]]:
        messages = heapq.merge(*map(self._read, self._shares), key=lambda m: m.received_at)
        while batch := list(islice(messages, BATCH)):
            yield batch

    def _read(self, path: Path) -> Iterator[Message]:
        good = bad = first_bad = 0
        # One sender's binary payload must not cost the whole recording.
        with naming(path), open_text(path, errors="surrogateescape") as (text, progress):
            for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
                if number % BATCH == 0:
                    self._shares[path] = progress()
                if message := _message(line):
                    good += 1
                    yield message
                elif line.strip():
                    bad, first_bad = bad + 1, first_bad or number
            if not good:
                raise UserError(f"no line is {_SHAPE}, as `mosquitto_sub -F %j` writes them")
        self._shares[path] = 1.0
        if bad:
            self.notes.append(
                f"{path}: lines left out for not being {_SHAPE}: {bad:,}, "
                f"the first is line {first_bad}"
            )


def _message(line: str) -> Message | None:
    try:
        fields = orjson.loads(line)
        topic, payload, arrived = fields["topic"], fields["payload"], epoch_seconds(fields["tst"])
        if not isinstance(topic, str) or not 0 <= arrived < LAST_SECOND:
            return None
        # Mosquitto writes null for an empty payload, and with -F %J the payload's own JSON.
        text = "" if payload is None else payload
        body = text.encode() if isinstance(text, str) else orjson.dumps(text)
    except (ValueError, KeyError, TypeError):
        return None
    return Message(topic, body, arrived, fields.get("retain") in (1, "1", "true"))
