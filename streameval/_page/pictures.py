"""The page's pictures of slices and classes."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval._page.charts import Figure, Scale
from streameval._page.subject import METRIC_WORDS, Point, Subject, point_of
from streameval._reports.binary import BinaryReport
from streameval._reports.columns import MultilabelReport
from streameval._reports.layout import format_count, format_mass, format_name
from streameval._reports.matrix import MatrixReport
from streameval._reports.table import value_at
from streameval._review.sentences import capitalised, percent
from streameval._review.values import commonest_mistake

_MOST_ROWS = 15
_MOST_MATRIX_CLASSES = 12


class Dot(NamedTuple):
    """One slice or class in a dot plot."""

    name: str
    point: Point
    is_flagged: bool
    remark: str


class Dots(NamedTuple):
    rows: list[Dot]
    scale: Scale
    overall: float


def slices(subject: Subject) -> Iterator[Figure]:
    metric = subject.main_metrics[0]
    caption = f"{capitalised(METRIC_WORDS[metric][0])} by slice"
    flagged = {finding.slice for finding in subject.review.findings}
    overall = value_at(subject.model, metric), "all rows"
    yield from _dots(caption, "slices", subject.slices, metric, flagged, overall)


def classes(subject: Subject) -> Iterator[Figure]:
    model = subject.model
    if not (hasattr(model, "per_class") and hasattr(model, "accuracy")):
        return

    def mistake(label: Any) -> str:
        found = commonest_mistake(model, label) if isinstance(model, MatrixReport) else None
        return f"{percent(found[1])} taken for {format_name(found[0])}" if found else ""

    flagged, (noun, nouns) = {finding.label for finding in subject.review.findings}, model._NOUNS
    overall = model.macro.f1, "their mean"
    yield from _dots(f"F1 by {noun}", nouns, model.per_class, "f1", flagged, overall, mistake)


def _dots(
    caption: str,
    nouns: str,
    parts: Mapping[Any, Any],
    metric: str,
    flagged: set[Any],
    overall: tuple[float, str],
    remark: Callable[[Any], str] = lambda _: "",
) -> Iterator[Figure]:
    """A dot plot of the lowest parts. `overall` has the dashed line's value and its meaning."""
    values = {key: value_at(part, metric) for key, part in parts.items()}
    if not (defined := [key for key in values if not math.isnan(values[key])]):
        return
    # Tiny parts are often lowest by chance, and must not crowd out those with a finding.
    shown = sorted(defined, key=lambda key: (key not in flagged, values[key]))[:_MOST_ROWS]
    rows = [
        Dot(format_name(key), point_of(parts[key], metric), key in flagged, remark(key))
        for key in sorted(shown, key=values.__getitem__)
    ]
    scale = Scale.covering([overall[0], *(end for row in rows for end in row.point)])
    is_cut = len(shown) < len(defined)
    note = f"The lowest {len(shown)} of {len(parts):,} {nouns}. " if is_cut else "Lowest first. "
    if not all(math.isnan(row.point.low) for row in rows):
        note += "Bars are 95% confidence intervals. "
    note += f"The dashed line is {overall[1]}."
    if undefined := len(parts) - len(defined):
        note += f" It is undefined for {undefined:,} more."
    yield Figure("dots", caption, note, Dots(rows, scale, overall[0]), "half")


def mistakes(model: Any) -> Iterator[Figure]:
    """The whole matrix, or of many classes or of labels the commonest mistakes."""
    if isinstance(model, BinaryReport) and hasattr(model, "tp"):
        cells = [[model.tp, model.fn], [model.fp, model.tn]]
        yield _matrix(["positive", "negative"], cells, f" The threshold is {model.threshold:g}.")
    elif isinstance(model, MultilabelReport) and hasattr(model, "accuracy"):
        yield _false_alarms_and_misses(model)
    elif isinstance(model, MatrixReport) and len(model.classes) <= _MOST_MATRIX_CLASSES:
        yield _matrix(list(map(format_name, model.classes)), model.confusion_matrix.tolist())
    elif isinstance(model, MatrixReport):
        yield from _commonest_mistakes(model)


def _matrix(names: list[str], cells: list[list[float]], more: str = "") -> Figure:
    rows = [
        (name, [(format_mass(mass), round(mass / (sum(masses) or 1), 2)) for mass in masses])
        for name, masses in zip(names, cells, strict=True)
    ]
    note = f"Rows are the truth, and columns the prediction. Blue is right, and red is wrong.{more}"
    return Figure("matrix", "Confusion matrix", note, rows, "half" if len(names) <= 4 else "wide")


def _commonest_mistakes(model: Any) -> Iterator[Figure]:
    truth, predicted, masses, _ = model._cells.within(len(model.classes))
    wrong, support = np.flatnonzero(truth != predicted), np.bincount(truth, masses)
    grid = [["true class", "predicted as", "rows", "of its rows"]]
    for at in wrong[(-masses[wrong]).argsort(kind="stable")[:_MOST_ROWS]]:
        names = (format_name(model.classes[side[at]]) for side in (truth, predicted))
        share = percent(masses[at] / support[truth[at]])
        grid.append([*names, format_mass(masses.item(at)), share])
    if len(wrong):
        note = f"Of {format_count(len(wrong), 'pair', 'pairs')} of classes that were confused."
        yield Figure("plain", "Commonest mistakes", note, grid, "half")


def _false_alarms_and_misses(model: Any) -> Figure:
    parts = model.per_class
    worst = (sorted(parts, key=lambda name: -getattr(parts[name], cell)) for cell in ("fp", "fn"))
    shown = {name for ranked in worst for name in ranked[: _MOST_ROWS // 2]}
    grid = [["label", "false alarms", "misses", "found"]]
    for name in sorted(shown, key=lambda name: (-parts[name].fp - parts[name].fn, str(name))):
        part = parts[name]
        grid.append([format_name(name), *map(format_mass, (part.fp, part.fn, part.tp))])
    note = "The labels with the most of either. Which labels fire together is not kept."
    return Figure("plain", "False alarms and misses", note, grid, "half")
