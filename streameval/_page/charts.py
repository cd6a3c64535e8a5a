"""The geometry of the page's charts. They stretch to any width, while their text keeps its size."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Figure(NamedTuple):
    macro: str  # This names the macro in `figures.html` that draws `content`.
    caption: str
    note: str
    content: Any
    width: str = "wide"
    legend: Sequence[tuple[str, str]] = ()  # Each entry has a style and a name.
    dates: str = ""  # These are the dates that it covers, if not those of the whole report.


class Scale:
    """Places values from `low` to `high` between 0 and 100."""

    def __init__(self, low: float, high: float, ticks: Sequence[tuple[float, str]]) -> None:
        self.low, self.high, self.ticks = low, high, ticks

    @classmethod
    def covering(cls, values: Iterable[float], least_span: float = 0.05) -> "Scale":
        """A scale with round ends. The least span keeps noise from looking like a trend."""
        finite = [value for value in values if abs(value) < 1e300] or [0.0, 1.0]
        low, high = min(finite), max(finite)
        span = max(high - low, least_span, abs(high) * 1e-6, 1e-300)
        if low == high or high - low < least_span:
            low = high - span if high - span >= 0 or low < 0 else 0
            high = low + span
        power = 10 ** math.floor(math.log10(span / 4))
        step = next(power * size for size in (1, 2, 5, 10) if span <= 5 * power * size)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        ticks = [(n * step, f"{n * step:.6g}") for n in range(first, last + 1)]
        return cls(first * step, last * step, ticks)

    def __call__(self, values: Any) -> Any:
        return 100 * np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1)

    @property
    def marks(self) -> list[tuple[float, str]]:
        return [(round(float(self(value)), 1), text) for value, text in self.ticks]


SHARES = Scale(0, 1, [(n / 4, f"{n / 4:g}") for n in range(5)])


class Chart:
    """Lines, bands and dots, whose places are percentages from the top left."""

    def __init__(self, x: Scale, y: Scale, x_name: str = "", y_name: str = "") -> None:
        self.x, self.y, self.x_name, self.y_name = x, y, x_name, y_name
        self.paths: list[tuple[str, str]] = []  # Each has its style, and its SVG path.
        self.dots: list[tuple[str, str, str, str]] = []  # Each has its style, place and tooltip.

    def _segments(self, x: Any, y: Any) -> list[list[str]]:
        """The points, split where one is undefined."""
        segments: list[list[str]] = [[]]
        for across, up in zip(self.x(x).tolist(), self.y(y).tolist(), strict=True):
            if math.isnan(across + up):
                segments.append([])
            elif (point := f"{across:.1f},{100 - up:.1f}") not in segments[-1][-1:]:
                segments[-1].append(point)
        return list(filter(None, segments))

    def line(self, x: Any, y: Any, style: str) -> None:
        # A lone point is a line of no length, which its round end shows as a dot.
        path = "".join(
            f"M{' '.join(part)}{'h0' * (len(part) == 1)}" for part in self._segments(x, y)
        )
        self.paths.append((f"line {style}", path))

    def level(self, y: float) -> None:
        """Draws a dashed line across the chart, at the value that was expected."""
        self.line([self.x.low, self.x.high], [y, y], "expected")

    def band(self, x: Any, low: Any, high: Any, style: str) -> None:
        edges = zip(self._segments(x, low), self._segments(x, high), strict=True)
        path = "".join(f"M{' '.join([*lower, *upper[::-1]])}Z" for lower, upper in edges)
        self.paths.append((f"band {style}", path))

    def dot(self, x: float, y: float, style: str, tip: str) -> None:
        if not math.isnan(x + y):
            self.dots.append((style, f"{self.x(x):.1f}", f"{100 - self.y(y):.1f}", tip))
