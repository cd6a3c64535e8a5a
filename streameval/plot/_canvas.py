"""What all pictures share: whose results are drawn, on which axes, and with how many points."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from streameval._inputs.column import shown
from streameval._metrics.ranking import Floats
from streameval._reports.layout import format_name, shortened
from streameval._reports.paired import PairedReport
from streameval._reports.periods import PeriodsReport
from streameval._reports.ranking import RankedAgainstRest

# A longer legend would cover the picture. Each line keeps its label, for `ax.legend()`.
MOST_LEGEND_ENTRIES = 16
DASHED: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1, "zorder": 1}

# A curve keeps a few points in each of this many columns, which are finer than any pixels.
COLUMNS = 4096


class Overlay(NamedTuple):
    """One of the reports or windows that share a picture."""

    name: str  # This is ready to be shown. It is empty for a report that was given alone.
    value: Any

    def label(self, detail: str) -> str:
        return _listed(self.name, detail)


def _listed(*texts: str) -> str:
    return ", ".join(filter(None, texts))


def as_text(name: object) -> str:
    """Escapes a name: matplotlib reads `$` as a formula, and hides a label that starts with `_`."""
    text = shortened(format_name(name), 60).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def overlays(given: Any, prefix: str = "", by_period: bool = True) -> list[Overlay]:
    """Flattens any mappings, such as a report of slices. A paired report gives its two models."""
    if isinstance(given, PairedReport):
        given = {"model": given.model, "baseline": given.baseline}
    if isinstance(given, PeriodsReport) and by_period:
        given = given._by_name
    if isinstance(given, PeriodsReport) or not isinstance(given, Mapping):
        mark = "estimate without labels" if getattr(given, "estimated", None) is True else ""
        return [Overlay(_listed(prefix, mark), given)]
    return [
        overlay
        for name, value in given.items()
        for overlay in overlays(value, _listed(prefix, as_text(name)), by_period)
    ]


def rankings(given: Any) -> list[Overlay]:
    """The overlays, which must have scores. Several classes give one each, against the rest."""
    found = [
        part
        for name, report in overlays(given)
        for part in overlays(getattr(report, "per_class", report), name)
    ]
    for _, report in found:
        if not isinstance(report, RankedAgainstRest):
            raise TypeError(
                f"got {shown(report)}, which has no scores to draw. Pass what compute() returned, "
                "of an accumulator that takes scores."
            )
    return found


def axes_for(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(layout="constrained")
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def add_legend(ax: Axes, place: Any) -> Axes:
    if 0 < len(ax.get_legend_handles_labels()[1]) <= MOST_LEGEND_ENTRIES:
        ax.legend(loc=place, fontsize="small")
    return ax


def thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The first, last, lowest and highest point in each column. `x` must ascend."""
    if len(x) <= 4 * COLUMNS:
        return x, y
    if np.isnan(x[-1]):
        return x[:0], y[:0]
    cuts = np.unique(np.append(x.searchsorted(np.linspace(x[0], x[-1], COLUMNS + 1)), len(x)))
    kept: list[int] = []
    for start, stop in zip(cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        column = y[start:stop]
        kept += start, start + int(column.argmin()), start + int(column.argmax()), stop - 1
    points = np.unique(kept)
    return x[points], y[points]
