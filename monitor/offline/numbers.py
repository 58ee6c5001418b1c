"""Numbers as spreadsheets write them. Only 1,234 and 1.234 can be read in two ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from math import nan

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.ingest.names import quoted
from monitor.offline.sheets import BadCell, Cells, distinct

SAMPLE = 2000
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN = r"[-+]?(?:\d+(?:M\d*)?|M\d+)(?:[eE][-+]?\d+)?"  # M stands for the decimal mark
_DECIMAL = re.compile(_PLAIN.replace("M", "[.,]"))
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '’])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_WITH_UNIT = re.compile(r"[-+(]?[\d.,]+\)? ?((?:[^\W\d_]|[°%])[^\s\d]{0,8}\d?)")
_NEGATIVE = re.compile(r"\((.*)\)|(.*\d)-")
_TRUTH = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_LONGEST = 64


class Numbers:
    """Reads one column, in the style that its first cells show."""

    def __init__(self, sample: Cells) -> None:
        sample = sample.drop_null()[:SAMPLE]
        texts = [_tidy(text) for text in distinct(sample)[0]] if sample.type == pa.string() else []
        units = Counter(
            found[1]
            for text in texts
            if not _DECIMAL.fullmatch(text) and (found := _WITH_UNIT.fullmatch(text))
        )
        self.unit = next((unit for unit, count in units.items() if 2 * count > len(texts)), "")
        self.decimals: set[str] = set()
        """Marks that are known to be decimal marks here."""
        self._grouping: set[str] = set()
        for text in map(self._bare, texts):
            if _TWO_WAYS.fullmatch(text):
                continue
            if grouped := _GROUPED.fullmatch(text):
                self._grouping.add(grouped[1])
                self.decimals |= set(text) & set(".,") - {grouped[1]}
            elif _DECIMAL.fullmatch(text):
                self.decimals |= set(text) & set(".,")

    def settle(self, stated: str | None, likely: Iterable[str]) -> None:
        """Take the user's word on the decimal mark, or the table's if this column shows none."""
        if stated:
            self.decimals, self._grouping = {stated}, set(".,") - {stated}
        elif not self.decimals:
            self.decimals = set(likely) - self._grouping

    def read(self, cells: Cells) -> NDArray[np.float64]:
        """A finite number for each cell, or NaN."""
        values = self._read_text(cells) if cells.type == pa.string() else _floats(cells)
        return np.where(np.isinf(values), nan, values)

    def _read_text(self, cells: Cells) -> NDArray[np.float64]:
        mark = max(self.decimals, default="")
        if mark == ".":
            try:
                return _floats(cells)
            except pa.ArrowInvalid:
                pass
        cells = pc.utf8_trim_whitespace(cells)
        pattern = _PLAIN.replace("M", f"[{mark}]") if mark else r"[-+]?\d+"
        plain = pc.match_substring_regex(cells, f"^{pattern}$")
        values = _floats(pc.replace_substring(pc.if_else(plain, cells, None), ",", ".")).copy()
        odd = np.flatnonzero(pc.invert(plain).fill_null(False).to_numpy(zero_copy_only=False))
        texts, which = distinct(cells.take(odd))
        read = []
        for number, text in enumerate(texts):
            try:
                read.append(self._number(self._bare(_tidy(text))))
            except ValueError as error:
                raise BadCell(odd[np.argmax(which == number)], str(error)) from None
        values[odd] = np.array(read)[which]
        return values

    def _bare(self, text: str) -> str:
        text = text.removesuffix(self.unit).strip()
        negative = _NEGATIVE.fullmatch(text)
        return f"-{negative[1] or negative[2]}" if negative else text

    def _number(self, text: str) -> float:
        unsure = _TWO_WAYS.fullmatch(text)
        if unsure and unsure[1] not in self.decimals | self._grouping:
            raise ValueError(
                f"{quoted(text)} has either a decimal mark or a thousands mark; "
                "pass --decimal point or --decimal comma"
            )
        if (grouped := _GROUPED.fullmatch(text)) and not (unsure and unsure[1] in self.decimals):
            return float(text.replace(grouped[1], "").replace(",", "."))
        if _DECIMAL.fullmatch(text):
            return float(text.replace(",", "."))
        return _TRUTH.get(text.lower(), nan)


def _tidy(text: str) -> str:
    if len(text) > _LONGEST:
        return ""
    return unicodedata.normalize("NFKC", text).replace("−", "-").strip('" ')


def _floats(cells: Cells) -> NDArray[np.float64]:
    floats: NDArray[np.float64] = cells.cast(pa.float64(), safe=False).to_numpy(
        zero_copy_only=False
    )
    return floats
