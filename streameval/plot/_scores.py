"""The pictures along the score's own axis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streameval._inputs.settings import read_bins
from streameval._metrics import counts as metrics
from streameval._metrics.drift import Spread
from streameval._metrics.ranking import Floats
from streameval._metrics.thresholds import counts_at_each
from streameval._state.counts import Masses
from streameval._state.table import ScoreTable
from streameval.plot._canvas import DASHED, Overlay, add_legend, axes_for, rankings, thinned

# No axis can reach further, and a masked class's log-odds lie beyond.
_FURTHEST = 1e300
_STYLES = ("-", "--", ":")


def scores(report: Any, *, bins: int = 50, ax: Axes | None = None) -> Axes:
    """Each class's scores as a histogram of its own rows, and a line at the report's threshold.

    Args:
        report: A report, or a mapping of names to reports to overlay.
        bins: The number of bars.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: A report has no scores.
        ValueError: `bins` is below 1 or above 1,000,000.

    Cost:
        One sweep of each histogram.

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> scores(metrics.compute()).get_xlabel()
        'Score'
    """
    drawn, count = rankings(report), read_bins(bins)
    tables = [overlay.value._ranking.table for overlay in drawn]
    ends = [end for table in tables for end in _ends(table)] or [0, 1]
    edges = np.histogram_bin_edges(ends, count)
    ax = axes_for(ax, "Score", "Share of the class's rows")
    for number, (overlay, table) in enumerate(zip(drawn, tables, strict=True)):
        sides = {"positive": table.positives, "negative": table.negatives}
        for side, (name, masses) in enumerate(sides.items()):
            shares = _bars(table, masses, edges)
            style = _style(drawn, number, side)
            ax.stairs(shares, edges, label=overlay.label(name), linewidth=1.5, **style)
            ax.stairs(shares, edges, fill=True, alpha=0.15, color=style["color"])
    return add_legend(_with_thresholds(ax, drawn), "best")


def thresholds(report: Any, *, ax: Axes | None = None) -> Axes:
    """Precision, recall and F1 at every threshold, and a line at the report's own.

    Args:
        report: A report, or a mapping of names to reports to overlay.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: A report has no scores.

    Cost:
        One sweep of each histogram.

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> thresholds(metrics.compute()).get_xlabel()
        'Threshold'
    """
    drawn, ax = rankings(report), axes_for(ax, "Threshold", "")
    curves = {"F1": metrics.f1, "precision": metrics.precision, "recall": metrics.recall}
    for number, overlay in enumerate(drawn):
        table = overlay.value._ranking.table
        counts, is_shown = counts_at_each(table), np.abs(table.scores) < _FURTHEST
        for at, (name, formula) in enumerate(curves.items()):
            values = np.flip(metrics.share(formula, counts))
            x, y = thinned(table.scores[is_shown], values[is_shown])
            style = _style(drawn, number, at)
            ax.plot(x, y, drawstyle="steps-pre", label=overlay.label(name), **style)
        overlay.value._ranking.forget_table()
    ax.set_ylim(-0.02, 1.02)
    return add_legend(_with_thresholds(ax, drawn), "best")


def _style(drawn: list[Overlay], number: int, line: int) -> dict[str, Any]:
    """Colours tell the reports apart, or the lines of the only one."""
    if len(drawn) == 1:
        return {"color": f"C{line}"}
    return {"color": f"C{number}", "linestyle": _STYLES[line]}


def _with_thresholds(ax: Axes, drawn: list[Overlay]) -> Axes:
    for threshold in {part.threshold for _, part in drawn if hasattr(part, "threshold")}:
        if ax.dataLim.x0 <= threshold <= ax.dataLim.x1:
            ax.axvline(threshold, **DASHED)
    return ax


def _ends(table: ScoreTable) -> list[float]:
    lowest, highest = (side[np.abs(side) < _FURTHEST] for side in table[:2])
    return [*lowest[:1], *highest[-1:]]


def _bars(table: ScoreTable, masses: Masses, edges: Floats) -> Floats:
    """One class's share in each bar. A mixed bin is spread over its width, to avoid a spike."""
    if not masses.any():
        return np.zeros(len(edges) - 1)
    spread = Spread(table.scores, table.highest, np.append(0.0, masses.cumsum()))
    with np.errstate(under="ignore"):  # A score on an edge belongs to the bar above.
        below = spread.share_up_to(np.nextafter(edges[1:-1], -np.inf))
    return np.diff(below, prepend=0, append=1)
