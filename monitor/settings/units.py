"""The units that are converted to °C or mm/s."""

from difflib import get_close_matches
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple


class Unit(NamedTuple):
    """A value times `factor`, plus `shift`, is in `becomes`."""

    becomes: str
    factor: Fraction = Fraction(1)
    shift: Fraction = Fraction(0)


_UNITS = {
    spelling: unit
    for spellings, unit in {
        "degc c °c ℃ celsius cel": Unit("°C"),
        "degf f °f ℉ fahrenheit": Unit("°C", Fraction(5, 9), Fraction(-160, 9)),
        "k kelvin": Unit("°C", shift=Fraction("-273.15")),
        "mm/s mm/sec mmps": Unit("mm/s"),
        "m/s m/sec": Unit("mm/s", Fraction(1000)),
        "cm/s": Unit("mm/s", Fraction(10)),
        "um/s μm/s": Unit("mm/s", Fraction(1, 1000)),
        "in/s in/sec inch/s ips": Unit("mm/s", Fraction("25.4")),
    }.items()
    for spelling in spellings.split()
}
USUAL_SPELLINGS = (*_UNITS, "C", "F", "K", "°C", "°F", "degC", "degF", "Cel")
_ACCELERATIONS = ("m/s2", "m/s²", "m/s^2", "mm/s2", "mm/s²", "mm/s^2")


def convertible(name: str) -> Unit | None:
    return _UNITS.get(_plain(name))


@lru_cache
def unit_named(name: str) -> Unit:
    """Any other unit is only a label, unless it looks like a slip that would go unconverted."""
    if unit := convertible(name):
        return unit
    close = get_close_matches(_plain(name), [known for known in _UNITS if len(known) > 3], 1, 0.76)
    if close and _plain(name) not in _ACCELERATIONS:
        raise ValueError(f"unknown unit {name!r}; did you mean {close[0]!r}?")
    return Unit(name)


def _plain(name: str) -> str:
    return name.casefold().replace(" ", "").replace("_", "").removesuffix("rms")
