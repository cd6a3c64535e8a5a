"""The pictures on the unit square."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streameval._metrics.counts import ratio
from streameval._metrics.probabilities import calibration_error
from streameval._reports.layout import format_share
from streameval.plot._canvas import DASHED, add_legend, axes_for, rankings, thinned

_OPERATING_POINT: dict[str, Any] = {"marker": "o", "markeredgecolor": "white", "markersize": 8}


def roc(report: Any, *, ax: Axes | None = None) -> Axes:
    """The ROC curve, with ties as slopes, the chance line and a dot at the report's threshold.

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
        >>> roc(metrics.compute()).get_ylabel()
        'Recall'
    """
    drawn, ax = rankings(report), axes_for(ax, "False positive rate", "Recall")
    for overlay in drawn:
        part = overlay.value
        fpr, tpr, _ = part.roc_curve()
        (line,) = ax.plot(
            *thinned(fpr, tpr), label=overlay.label(_value("AUC", part, part.roc_auc))
        )
        if hasattr(part, "threshold"):
            ax.plot(part.fpr, part.recall, color=line.get_color(), **_OPERATING_POINT)
        part._ranking.forget_table()
    ax.plot([0, 1], [0, 1], **DASHED)
    return _as_unit_square(ax, legend="lower right")


def pr(report: Any, *, ax: Axes | None = None) -> Axes:
    """The PR curve as the steps whose area is the average precision.

    The dashed line is chance, the share of positives. The dot is at the report's threshold.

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
        >>> pr(metrics.compute()).get_ylabel()
        'Precision'
    """
    drawn, ax = rankings(report), axes_for(ax, "Recall", "Precision")
    for overlay in drawn:
        part = overlay.value
        precision, recall, _ = part.pr_curve()
        recall, precision = thinned(recall, precision)
        (line,) = ax.plot(
            np.append(recall[:1] * 0, recall),
            np.append(precision[:1], precision),
            drawstyle="steps-pre",
            label=overlay.label(_value("AP", part, part.average_precision)),
        )
        counts, color = part._scored.counts, line.get_color()
        chance = ratio(counts.positives, counts.total)
        style: dict[str, Any] = DASHED | {"color": color, "alpha": 0.6}
        ax.plot([0, 1], [chance, chance], **style)
        if hasattr(part, "threshold"):
            ax.plot(part.recall, part.precision, color=color, **_OPERATING_POINT)
        part._ranking.forget_table()
    return _as_unit_square(ax, legend="best")


def calibration(
    report: Any, *, bins: int = 10, strategy: str = "uniform", ax: Axes | None = None
) -> Axes:
    """The share of positives against the mean probability. A dot's area follows its bin's rows.

    Args:
        report: A report, or a mapping of names to reports to overlay.
        bins: The number of stretches that [0, 1] is cut into.
        strategy: `"uniform"` for stretches of equal width, or `"quantile"` for equal rows.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: A report has no scores.
        ValueError: `bins` is below 1 or above 1,000,000, or the strategy is unknown.

    Cost:
        One sweep of each histogram.

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> calibration(metrics.compute(), bins=5).get_ylabel()
        'Share of positives'
    """
    drawn = rankings(report)
    curves = [overlay.value.calibration_curve(bins, strategy) for overlay in drawn]
    ax = axes_for(ax, "Mean predicted probability", "Share of positives")
    for overlay, curve in zip(drawn, curves, strict=True):
        error = _value("error", overlay.value, calibration_error(curve))
        (line,) = ax.plot(curve.predicted, curve.observed, label=overlay.label(error))
        areas = 8 + 200 * curve.weight / curve.weight.sum()
        ax.scatter(curve.predicted, curve.observed, areas, color=line.get_color())
    ax.plot([0, 1], [0, 1], **DASHED)
    return _as_unit_square(ax, legend="best")


def gains(report: Any, *, bins: int = 100, ax: Axes | None = None) -> Axes:
    """The share of positives that is found against the share of rows flagged, highest scores first.

    The dashed line is chance. A curve's height over it, as a ratio, is the lift.

    Args:
        report: A report, or a mapping of names to reports to overlay.
        bins: The number of steps.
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
        >>> gains(se.BinaryMetrics().evaluate([0, 1], [0.2, 0.9])).get_xlabel()
        'Share of rows flagged'
    """
    drawn = rankings(report)
    tables = [overlay.value.gains(bins) for overlay in drawn]
    ax = axes_for(ax, "Share of rows flagged", "Recall")
    for overlay, table in zip(drawn, tables, strict=True):
        ax.plot(np.append(0, table.share), np.append(0, table.recall), label=overlay.name)
    ax.plot([0, 1], [0, 1], **DASHED)
    return _as_unit_square(ax, legend="lower right")


def _as_unit_square(ax: Axes, legend: str) -> Axes:
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    return add_legend(ax, legend)


def _value(name: str, report: Any, value: float) -> str:
    return f"{name} {'' if report.exact else '≈ '}{format_share(value)}"
