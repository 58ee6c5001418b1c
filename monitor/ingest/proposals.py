"""Guesses a source from a sample message, as a start for a person to check."""

import re
from collections.abc import Iterable, Iterator
from math import isnan
from typing import Any, TypeAlias

import orjson

from monitor.errors import Refused
from monitor.ingest.mapped import document_of
from monitor.ingest.names import channel_name, is_housekeeping
from monitor.ingest.timestamps import epoch_seconds
from monitor.ingest.values import number
from monitor.message import Message
from monitor.settings.sources import SPARKPLUG

Table: TypeAlias = dict[str, Any]
Keys: TypeAlias = tuple[str, ...]

# Words that senders use. Field names are compared in lower case and without "_", the best first.
_FILLER = re.compile(
    r"tele|stat(e|us)|sensors?|data|telemetry|events?|up|json|values?|devices?|v\d|[a-z]+:\d+",
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"temp(erature)?|vib(ration)?|pressure|current|flow|speed", re.IGNORECASE)
_TIMES = ("ts", "timestamp", "sourcetimestamp", "time", "receivedat", "lastseen", "datetime", "t")
_MACHINES = ("machine", "machineid", "asset", "assetid", "deviceid", "deveui", "datasetwriterid")
_TAGS, _VALUES, _QUALITIES = ("id", "tag", "name"), ("v", "value"), ("q", "quality")
_LISTS = ("values", "metrics", "messages", "readings", "data")
_MEASUREMENTS = {"object", "decoded_payload", "fields", "Payload"}
_MOST_CHANNELS, _DEEPEST = 64, 6


def propose(messages: Iterable[Message]) -> list[tuple[Table | None, list[Message]]]:
    """Sources, each with the messages that it is for. None is for those that hold no number."""
    groups: dict[str, tuple[Table | None, list[Message]]] = {}
    for message in messages:
        source = _source(message)
        key = str(source and source | {"channels": None})
        merged, members = groups.setdefault(key, (source, []))
        if merged and source and "channels" in source:
            merged["channels"] = source["channels"] | merged.get("channels", {})
        members.append(message)
    return list(groups.values())


def number_paths(payload: bytes) -> list[str]:
    """Where a payload holds numbers, outside lists."""
    leaves = _leaves(document_of(payload), ())
    return [_path(keys) for keys, value in leaves if not isnan(number(value))]


def as_toml(source: Table) -> str:
    lines = ["[[sources]]"]
    lines += (f"{key} = {_text(value)}" for key, value in source.items() if key != "channels")
    for name, channel in source.get("channels", {}).items():
        keys = ", ".join(f"{key} = {_text(value)}" for key, value in channel.items())
        lines.append(f"channels.{_path((name,))} = {{ {keys} }}")
    return "\n".join(lines)


def _source(message: Message) -> Table | None:
    if message.topic.startswith(SPARKPLUG):
        return {"topic": SPARKPLUG + "#"}
    try:
        document = document_of(message.payload)
    except Refused:
        return None
    levels = [
        level if level.isprintable() and not set(level) & set("{}+#") else "+"
        for level in message.topic.split("/")
    ]
    if not isnan(number(document)):
        if _capture(levels, "channel"):
            return _with_machine(levels, {})
        return _with_machine(levels, {"channels": {"value": {"path": "@"}}})
    source: Table = {}
    if isinstance(document, dict):
        lists = (key for key in document if key.lower() in _LISTS and _records(document[key]))
        if each := next(lists, None):
            source["each"], document = f"{each} || @", document[each]
    leaves = dict(_leaves(document[0] if _records(document) else document, ()))
    if time := _first(_TIMES, (k for k in leaves if not isnan(epoch_seconds(leaves[k])))):
        source["time"] = _path(time)
    if machine := _first(_MACHINES, leaves):
        source["machine"] = _path(machine)
    tag = _first(_TAGS, (keys for keys in leaves if isinstance(leaves[keys], str)))
    if tag and (value := _first(_VALUES, (keys for keys in leaves if len(keys) == 1))):
        return _with_machine(levels, source | _tagged(leaves, tag, value))
    channels = _channels({k: v for k, v in leaves.items() if k not in (time, machine)})
    return _with_machine(levels, source | {"channels": channels}) if channels else None


def _tagged(leaves: dict[Keys, Any], tag: Keys, value: Keys) -> Table:
    source = {"tag": _path(tag), "value": _path(value)}
    if quality := _first(_QUALITIES, leaves):
        source["quality"] = _path(quality)
    separator = max("./", key=leaves[tag].count)
    if 0 < (depth := leaves[tag].count(separator)) <= _DEEPEST:
        parts = [*(f"{{part{n}}}" for n in range(1, depth)), "{machine}", "{channel}"]
        source["tag_pattern"] = separator.join(parts)
    return source


def _channels(leaves: dict[Keys, Any]) -> dict[str, Table]:
    numeric = [k for k, v in leaves.items() if not (isnan(number(v)) or is_housekeeping(k[-1]))]
    numeric = [keys for keys in numeric if _MEASUREMENTS & set(keys)] or numeric
    words = {keys: [key for key in keys if key.lower() != "value"] or keys for keys in numeric}
    endings = [parts[-1].lower() for parts in words.values()]
    unit = _first(("tempunit",), leaves)
    channels = {}
    for keys, parts in list(words.items())[:_MOST_CHANNELS]:
        ending = parts[-1].lower()
        if name := channel_name("_".join(parts[-1 if endings.count(ending) == 1 else -2 :])):
            channels[name] = {"path": _path(keys)}
            if keys[0] == "Payload":  # OPC UA sends a field bare or as a data value
                channels[name]["path"] = "{0}.Value || {0}".format(_path(keys[:2]))
            if unit and ending == "temperature":
                channels[name]["unit_path"] = _path(unit)
    return channels


def _with_machine(levels: list[str], source: Table) -> Table:
    named = "machine" in source or "tag_pattern" in source
    if not named and not _capture(levels, "machine"):
        source = {"machine": "'machine-1'"} | source
    elif named and len(levels) > 1:
        _capture(levels, "sender")
    return {"topic": "/".join(levels)} | source


def _capture(levels: list[str], name: str) -> bool:
    """Turn the last level that could be such a name into a capture."""
    for i, level in reversed(list(enumerate(levels))):
        taken = level in ("", "+", "{channel}") or _FILLER.fullmatch(level)
        if not taken and (name == "channel" or not _QUANTITY.fullmatch(level)):
            levels[i] = f"{{{name}}}"
            return True
    return False


def _records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _leaves(value: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    if not isinstance(value, dict):
        yield from [(keys, value)] if keys else []
    elif len(keys) < _DEEPEST:
        for key, inner in value.items():
            if channel_name(key) and key.isprintable():
                yield from _leaves(inner, (*keys, key))


def _first(names: tuple[str, ...], candidates: Iterable[Keys]) -> Keys | None:
    deepest_first = sorted(candidates, key=len, reverse=True)
    by_name = {keys[-1].lower().replace("_", ""): keys for keys in deepest_first}
    return next((by_name[name] for name in names if name in by_name), None)


def _path(keys: Keys) -> str:
    return ".".join(key if key.isascii() and key.isidentifier() else _text(key) for key in keys)


def _text(value: str) -> str:
    return orjson.dumps(value).decode()
