"""The picture of a confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from streameval._inputs.column import shown
from streameval._reports.binary import BinaryReport
from streameval._reports.layout import format_mass
from streameval._reports.matrix import MatrixReport
from streameval.plot._canvas import as_text, axes_for, overlays

MOST_NUMBERED_COLUMNS = 16
MOST_NAMED_CLASSES = 40
# More cells than this could not be told apart.
MOST_CELLS = 1 << 23


def confusion_matrix(report: Any, *, ax: Axes | None = None) -> Axes:
    """The truth in rows. A cell is shaded by its share of the row.

    Args:
        report: A report, or a mapping of names to reports, which share each cell side by side.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: A report is multilabel, and so has no one matrix.
        ValueError: There are too many classes to draw.

    Cost:
        O(classes²).

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> confusion_matrix(metrics.compute()).get_ylabel()
        'Truth'
    """
    drawn = overlays(report)
    classes = list(dict.fromkeys(name for _, part in drawn for name in _classes(part)))
    size, count = len(classes), len(drawn)
    if size * size * count > MOST_CELLS:
        raise ValueError(f"{size:,} classes are too many to draw. Read confusion_pairs instead.")
    ax = axes_for(ax, "Predicted", "Truth")
    if not size:
        return ax
    colors = [to_rgb(f"C{number}") for number in range(count)]
    image = np.ones((size, size, count, 3), np.float32)
    for number, (_, part) in enumerate(drawn):
        cells = _cells(part, classes)
        totals = cells.sum(axis=1, keepdims=True)
        shares = cells / np.where(totals > 0, totals, 1)
        image[:, :, number] -= shares[..., None] * (1 - np.array(colors[number]))
        if size * count <= MOST_NUMBERED_COLUMNS:
            for (row, column), mass in np.ndenumerate(cells):
                x = column + (number + 0.5) / count - 0.5
                color = "white" if shares[row, column] > 0.7 else "black"
                text_size = "medium" if size * count <= 6 else "x-small"
                text = format_mass(mass.item())
                ax.text(x, row, text, ha="center", va="center", color=color, size=text_size)
    extent = (-0.5, size - 0.5, size - 0.5, -0.5)
    sharpness = "nearest" if size <= MOST_NAMED_CLASSES else "antialiased"
    ax.imshow(image.reshape(size, -1, 3).clip(0, 1), extent=extent, interpolation=sharpness)
    if size <= MOST_NAMED_CLASSES:
        _name_classes(ax, classes)
    if count > 1:
        handles = [Patch(color=c, label=name) for c, (name, _) in zip(colors, drawn, strict=True)]
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax


def _name_classes(ax: Axes, classes: Sequence[Any]) -> None:
    names, places = list(map(as_text, classes)), np.arange(len(classes))
    size = "medium" if len(names) <= MOST_NUMBERED_COLUMNS else "xx-small"
    is_crowded = len(names) * max(map(len, names)) > 40
    ax.set_xticks(places, names, rotation=90 * is_crowded, size=size)
    ax.set_yticks(places, names, size=size)
    for edge in places[1:] - 0.5:
        ax.axhline(edge, color="0.8", linewidth=0.5)
        ax.axvline(edge, color="0.8", linewidth=0.5)


def _classes(report: Any) -> Sequence[Any]:
    if isinstance(report, BinaryReport):
        return "positive", "negative"
    if not isinstance(report, MatrixReport):
        raise TypeError(
            f"got {shown(report)}, which has no one confusion matrix. Pass what compute() "
            "returned, or of a multilabel task its per_class."
        )
    return report.classes


def _cells(report: Any, classes: Sequence[Any]) -> NDArray[Any]:
    if isinstance(report, BinaryReport):
        matrix = np.array([[report.tp, report.fn], [report.fp, report.tn]])
    else:
        matrix = report.confusion_matrix
    positions = {name: at for at, name in enumerate(classes)}
    places = np.array([positions[name] for name in _classes(report)], np.intp)
    cells = np.zeros((len(classes), len(classes)), matrix.dtype)
    cells[np.ix_(places, places)] = matrix
    return cells
