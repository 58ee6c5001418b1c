"""The pieces of a chart over time, as HTML and SVG that need no script."""

from collections.abc import Iterable
from html import escape
from math import ceil
from typing import TypeVar

import numpy as np

from monitor.compiled import Floats
from monitor.offline.outcome import DAY, when

WIDTH, HEIGHT = 1000, 100
TICKS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY)
TICKS_IN_DAYS = (2, 7, 14, 28, 91, 182, 365)
Time = TypeVar("Time", float, Floats)
Stretch = tuple[float, float, str, str]
"""From, to, style and the text to show on hovering."""


class Chart:
    """Rows that share one time axis."""

    def __init__(self, first: float, last: float) -> None:
        self._first, self._length = first, max(last - first, 1)

    def lane(self, title: str, stretches: Iterable[Stretch]) -> str:
        return _row("lane", escape(title), self.marks(stretches))

    def marks(self, stretches: Iterable[Stretch]) -> str:
        """Marks that would fall on the same pixels are drawn once."""
        boxes = {}
        for start, end, style, text in stretches:
            left, right = (min(max(self._x(time), 0), WIDTH) for time in (start, end))
            left = min(round(left), WIDTH - 2)
            boxes[left, max(round(right) - left, 2), style] = text
        return "".join(
            f'<rect class="{style}" x="{left}" width="{width}" height="{HEIGHT}">'
            f"<title>{escape(text)}</title></rect>"
            for (left, width, style), text in boxes.items()
        )

    def plot(self, title: str, unit: str, series: Iterable[Floats], behind: str) -> str:
        """`series` is the times, and the lowest value, the highest and the baseline at each."""
        time, low, high, baseline = series
        known = np.isfinite(low) & np.isfinite(high)
        label = f"{escape(title)}<small>{escape(unit)}</small>"
        if not known.any():
            return _row("lane", label, "")
        x, starts = np.unique(self._x(time[known]).round(), return_index=True)
        low, high = (
            np.minimum.reduceat(low[known], starts),
            np.maximum.reduceat(high[known], starts),
        )
        baseline = baseline[known][starts]
        bottom, top = _range(np.concatenate([low, high, baseline[np.isfinite(baseline)]]))

        def points(x: Floats, values: Floats) -> str:
            y = np.clip(96 - 92 * (values - bottom) / (top - bottom), -2, HEIGHT + 2)
            return " ".join(
                f"{a:.0f},{b:.1f}" for a, b in zip(x, y, strict=True) if not np.isnan(b)
            )

        gaps = np.flatnonzero(np.diff(x) > 8 * np.median(np.diff(x, prepend=x[0] - 1))) + 1
        shapes = "".join(
            f'<path class="value" d="M{points(x[run], high[run])} '
            f'{points(x[run][::-1], low[run][::-1])}z"/>'
            for run in np.split(np.arange(len(x)), gaps)
        )
        shapes += f'<polyline class="baseline" points="{points(x, baseline)}"/>'
        scale = f'<div class="scale"><span>{top:.5g}</span><span>{bottom:.5g}</span></div>'
        return _row("plot", label, f'<g class="behind">{behind}</g>{shapes}', scale)

    def axis(self) -> str:
        steps = (*TICKS, *(days * DAY for days in TICKS_IN_DAYS))
        step = next((step for step in steps if self._length / step <= 8), self._length / 6)
        style = "%Y-%m-%d" if step >= DAY else "%H:%M" if step >= 60 else "%H:%M:%S"
        times = np.arange(ceil(self._first / step) * step, self._first + self._length, step)
        ticks = "".join(
            f'<span style="left:{100 * self._x(time) / WIDTH:.1f}%">'
            f"{when(time):{style if time % DAY else '%Y-%m-%d'}}</span>"
            for time in map(float, times)
        )
        return f'<div class="row axis"><div>UTC</div><div class="ticks">{ticks}</div></div>'

    def _x(self, time: Time) -> Time:
        return (time - self._first) / self._length * WIDTH


def _range(values: Floats) -> tuple[float, float]:
    """All the values, unless a lone spike would flatten the rest: that runs off the edge."""
    low, high = np.quantile(values, [0.005, 0.995], method="nearest")
    near = values[(values >= low - 5 * (high - low)) & (values <= high + 5 * (high - low))]
    bottom, top = (near.min(), near.max()) if high > low else (values.min(), values.max())
    room = 0 if top > bottom else max(abs(top) / 100, 1)
    return bottom - room, top + room


def _row(style: str, label: str, shapes: str, scale: str = "") -> str:
    return (
        f'<div class="row {style}"><div class="name">{label}</div>'
        f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" preserveAspectRatio="none">{shapes}</svg>'
        f"{scale}</div>"
    )
