"""Text for a terminal."""

import time
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """With control characters spelt out, so that users' text cannot act on the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    """Plain columns, a line a row, so that grep and cut work on them."""
    cells = [[title.upper() for title in header], *([printable(str(x)) for x in r] for r in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def utc(seconds: float) -> str:
    """In a form that options such as --from take back."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
