"""From what a sender wrote for a channel to its value in our units."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from math import lcm, nan
from struct import Struct
from struct import error as StructError
from typing import Any, TypeAlias

import orjson

from monitor.errors import Refused
from monitor.ingest.names import quoted
from monitor.ingest.paths import Getter, getter
from monitor.ingest.values import BAD, LARGEST, number
from monitor.settings.sources import Channel, Hex, Source
from monitor.settings.units import Unit, convertible

Convert: TypeAlias = Callable[[Any], float]
_FORMATS = {"int8": "b", "int16": "h", "int32": "i", "float32": "f", "float64": "d"}
_FORMATS |= {"uint8": "B", "uint16": "H", "uint32": "I"}


def channel_reader(
    source: Source, name: str, channel: Channel, getter: Callable[[str], Getter] = getter
) -> Getter:
    """Finds the channel in a record. Only the steps that its settings call for are taken."""
    own_field = f"{source.value}.{orjson.dumps(name).decode()} || {source.value}"
    read = getter(channel.path or (source.value if source.tagged else own_field))
    if channel.hex:
        read = _unpacked(read, channel.hex)
    if channel.unit_path:
        read = _in_stated_unit(read, getter(channel.unit_path), channel)
    elif channel.model_fields_set & {"invalid", "scale", "offset", "unit"}:
        read = _converted(read, converter(channel, convertible(channel.unit or "")))
    if quality := channel.quality or source.quality:
        read = _qualified(read, bad_quality(getter(quality), source.good))
    return read


def converter(channel: Channel, unit: Unit | None) -> Convert:
    unit = unit or Unit("")
    factor = Fraction(str(channel.scale)) * unit.factor
    shift = Fraction(str(channel.offset)) * unit.factor + unit.shift
    # Whole numbers and one division keep 253 × 0.1 at 25.3, and 212 °F at 100 °C.
    whole = lcm(factor.denominator, shift.denominator)
    whole = whole if whole < LARGEST else 1
    times, plus, over = float(factor * whole), float(shift * whole), float(whole)
    invalid = frozenset(channel.invalid)

    def convert(raw: Any) -> float:
        value = raw if type(raw) is float or type(raw) is int else number(raw)
        if value in invalid:
            return BAD
        return (value * times + plus) / over if -1e100 < value < 1e100 else number(value)

    return convert


def bad_quality(find: Getter, good: list[bool | float | str]) -> Callable[[Any], bool]:
    accepted = {None, *good, *map(_word, good)}

    def is_bad(record: Any) -> bool:
        quality = find(record)
        try:
            return quality not in accepted and _word(quality) not in accepted
        except TypeError:  # a list or an object
            return True

    return is_bad


def _word(quality: object) -> str:
    return str(quality).lower().removesuffix(".0")


def _converted(read: Getter, convert: Convert) -> Getter:
    return lambda record: convert(read(record))


def _qualified(read: Getter, is_bad: Callable[[Any], bool]) -> Getter:
    return lambda record: BAD if is_bad(record) else read(record)


def _unpacked(read: Getter, place: Hex) -> Getter:
    layout = Struct({"big": ">", "little": "<"}[place.order] + _FORMATS[place.type])

    def unpack(record: Any) -> float:
        try:
            digits = bytes.fromhex(read(record).removeprefix("0x"))
            (value,) = layout.unpack_from(digits, place.byte)
        except (AttributeError, ValueError, StructError):
            return nan
        return value >> place.shift if type(value) is int else number(value)

    return unpack


def _in_stated_unit(read: Getter, find_unit: Getter, channel: Channel) -> Getter:
    @lru_cache(maxsize=32)
    def converter_from(name: str | None) -> Convert:
        unit = convertible(name or "")
        if unit is None and name != channel.unit:
            raise Refused("unit", f"the payload names the unknown unit {quoted(name)}")
        return converter(channel, unit)

    def convert(record: Any) -> float:
        stated = find_unit(record)
        name = stated[:32] if stated and type(stated) is str else channel.unit
        return converter_from(name)(read(record))

    return convert
