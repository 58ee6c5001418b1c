"""JMESPath, with its common forms turned into plain lookups, which are far faster."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jmespath

Getter: TypeAlias = Callable[[Any], Any]


def getter(path: str) -> Getter:
    """A function that gives what the path finds in a document, or None. It never raises."""
    expression = jmespath.compile(path)
    return _direct(expression.parsed) or partial(_interpreted, expression)


def plain_names(path: str) -> list[str]:
    """The names that a path is made of. Raises ValueError if there is more to it."""
    keys = _keys(jmespath.compile(path).parsed) or []
    if not (names := [key for key in keys if isinstance(key, str)]) or names != keys:
        raise ValueError(f"{path} is not made of names alone")
    return names


def _interpreted(expression: Any, document: Any) -> Any:
    try:
        found = expression.search(document)
        return float(found) if type(found) is int and found.bit_length() > 64 else found
    except Exception:  # its functions let Python's own errors through when types are wrong
        return None


def _direct(node: Any) -> Getter | None:
    if (keys := _keys(node)) is not None:
        return _lookup(keys)
    if node["type"] == "or_expression":
        first, second = map(_direct, node["children"])
        if first and second:
            return _either(first, second)
    return None


def _keys(node: Any) -> list[str | int] | None:
    if node["type"] in ("field", "index"):
        return [node["value"]]
    if node["type"] not in ("subexpression", "index_expression", "current", "identity"):
        return None
    keys = []
    for child in node["children"]:
        if (more := _keys(child)) is None:
            return None
        keys += more
    return keys


def _lookup(keys: list[str | int]) -> Getter:
    def lookup(found: Any) -> Any:
        for key in keys:
            if type(found) is dict:
                found = found.get(key)
            elif type(found) is list and type(key) is int and -len(found) <= key < len(found):
                found = found[key]
            else:
                return None
        return found

    # Most paths are one or two names, and a loop would double their cost.
    first, second, *_ = *keys, None, None

    def field(found: Any) -> Any:
        return found.get(first) if type(found) is dict else None

    def inner_field(found: Any) -> Any:
        try:
            return found[first][second]
        except (KeyError, TypeError):
            return None

    if all(type(key) is str for key in keys):
        return {1: field, 2: inner_field}.get(len(keys), lookup)
    return lookup


def _either(first: Getter, second: Getter) -> Getter:
    def either(document: Any) -> Any:
        found = first(document)
        return found if found or type(found) in (int, float) else second(document)  # 0 is true

    return either
