"""The page's pictures of scores: the threshold slider, the curves and the calibration."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics import counts as metrics
from streameval._metrics.counts import share
from streameval._metrics.ranking import Floats
from streameval._metrics.thresholds import counts_at_each
from streameval._page.charts import SHARES, Chart, Figure, Scale
from streameval._page.subject import Subject
from streameval._reports.binary import BinaryReport
from streameval._reports.class_distribution import scores_in
from streameval._reports.distribution import DistributionReport
from streameval._reports.layout import format_mass, format_name, format_share
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import has_ranking
from streameval._state.counts import Confusion

_MOST_POINTS = 500
_MOST_CURVES = 6
_SCORE_BARS = 40
# People type these as thresholds and as targets, and so each has a stop of its own.
_HUNDREDTHS = np.arange(1, 100) / 100
_SHARES = {"predicted_rate": "Share flagged", "precision": "Precision", "recall": "Recall"}
_COUNTS = {
    "tp": "Positives flagged",
    "fp": "Negatives flagged",
    "fn": "Positives missed",
    "tn": "Negatives passed",
}


class Sweep(NamedTuple):
    """The counts with each real score as the threshold, highest first."""

    thresholds: Floats
    counts: Any  # This is a `Confusion` of arrays.

    @classmethod
    def of(cls, ranked: Any) -> "Sweep":
        return cls(ranked._ranking.table.scores[::-1], counts_at_each(ranked._ranking.table))

    def evenly_spaced(self) -> Any:
        """Places along the sweep. Each class has half, so rare positives get a smooth curve."""
        if len(self.thresholds) <= _MOST_POINTS:
            return np.arange(len(self.thresholds))
        steps = np.linspace(0, 1, _MOST_POINTS // 2)
        places = [side.searchsorted(steps * side[-1]) for side in self.counts[:2]]
        return np.unique(np.concatenate([*places, [len(self.thresholds) - 1]]))

    def shares(self, formula: Any, places: Any = slice(None)) -> Any:
        return share(formula, [cell[places] for cell in self.counts])

    def at_round_targets(self) -> Any:
        """The places where each hundredth of precision, recall or share flagged is just met."""
        tp, fp = self.counts[:2]
        best_below = np.fmax.accumulate(self.shares(metrics.precision)[::-1])
        last = len(tp) - 1 - best_below.searchsorted(_HUNDREDTHS)
        places = (
            tp.searchsorted(tp[last]),  # Of those with the same recall, the highest is best.
            self.shares(metrics.recall).searchsorted(_HUNDREDTHS),
            self.shares(metrics.predicted_rate).searchsorted(_HUNDREDTHS, "right") - 1,
        )
        return np.concatenate(places).clip(0, len(fp) - 1)


class Slider(NamedTuple):
    stops: list[list[Any]]  # Each stop has its readings as text, and then the shares as numbers.
    start: int
    names: dict[str, str]


def slider(model: Any) -> Iterator[Figure]:
    """The script only picks a stop, so every figure is worked out here, as the report's are."""
    if not (isinstance(model, BinaryReport) and has_ranking(model)):
        return
    counts = _counts_at_stops(model)
    stops = []
    for threshold, cells in sorted(counts.items()):
        shares = [share(getattr(metrics, key), cells) for key in _SHARES]
        texts = *map(format_share, shares), *(format_mass(getattr(cells, key)) for key in _COUNTS)
        numbers = (None if math.isnan(value) else round(value, 9) for value in shares)
        stops.append([repr(threshold), *texts, *numbers])
    has_threshold = hasattr(model, "threshold")
    start = sorted(counts).index(model.threshold) if has_threshold else len(stops) // 2
    note = "A row is flagged if its score reaches the threshold. A lower one flags more."
    names = {"threshold": "Threshold", **_SHARES, **_COUNTS}
    yield Figure("slider", "At a threshold", note, Slider(stops, start, names))


def _counts_at_stops(model: Any) -> dict[float, Confusion]:
    """By threshold: some real scores, the round numbers that split no bin, and the report's own."""
    sweep, table = Sweep.of(model), model._ranking.table
    scored = np.union1d(sweep.evenly_spaced(), sweep.at_round_targets())
    places = dict(zip(sweep.thresholds[scored].tolist(), scored.tolist(), strict=True))
    scale = Scale.covering(table.scores[[0, -1]].tolist(), 0)
    for value in np.append(scale.low + (scale.high - scale.low) * _HUNDREDTHS, _HUNDREDTHS):
        at = int(table.highest.searchsorted(threshold := float(f"{value:.12g}")))
        if 0 < at < len(table.scores) and threshold <= table.scores[at]:
            places[threshold] = len(table.scores) - 1 - at
    counts = {
        threshold: Confusion(*(cell.item(at) for cell in sweep.counts))
        for threshold, at in places.items()
    }
    return counts | ({model.threshold: model._counts} if hasattr(model, "threshold") else {})


def _drawn(subject: Subject) -> tuple[dict[str, Any], str]:
    """The reports that get a curve, by name, and what to say if they are not all."""
    model, whole = subject.model, subject.whole
    if isinstance(model, BinaryReport):
        is_paired = isinstance(whole, PairedReport)
        return {"Model": model, "Baseline": whole.baseline} if is_paired else {"": model}, ""
    parts = {name: part for name, part in model.per_class.items() if not math.isnan(part.roc_auc)}
    metric = "f1" if hasattr(model, "accuracy") else "roc_auc"
    worst = sorted(parts, key=lambda name: getattr(parts[name], metric))[:_MOST_CURVES]
    which = f" These are the {_MOST_CURVES} worst {model._NOUNS[1]}."
    return {format_name(name): parts[name] for name in worst}, which if len(parts) > len(
        worst
    ) else ""


def curves(subject: Subject) -> Iterator[Figure]:
    if not has_ranking(subject.model):
        return
    drawn, which = _drawn(subject)
    drawn = {name: part for name, part in drawn.items() if not math.isnan(part.roc_auc)}
    if not drawn:
        return
    styles = ["main", *(f"other{at}" for at in range(1, _MOST_CURVES))]
    roc = Chart(SHARES, SHARES, "False positive rate", "Recall")
    pr = Chart(SHARES, SHARES, "Recall", "Precision")
    calibration = Chart(SHARES, SHARES, "Score", "Share positive")
    for chart in (roc, calibration):
        chart.line([0, 1], [0, 1], "expected")
    for style, part in zip(styles, drawn.values(), strict=False):
        places = (sweep := Sweep.of(part)).evenly_spaced()
        recall = sweep.shares(metrics.recall, places)
        precision = sweep.shares(metrics.precision, places)
        roc.line([0, *sweep.shares(metrics.false_positive_rate, places)], [0, *recall], style)
        # Precision holds from each recall down to the one before, as in its average.
        pr.line(np.append(0, recall.repeat(2)[:-1]), precision.repeat(2), style)
        if hasattr(part, "calibration_curve"):
            observed, predicted, weight = part.calibration_curve()
            calibration.line(predicted, observed, style)
            for score, rate, mass in zip(predicted, observed, weight, strict=True):
                tip = f"Scored {score:.3f}, positive {rate:.3f}, of {mass:,.7g}"
                calibration.dot(score, rate, style, tip)
    legend = list(zip(styles, drawn, strict=False)) if len(drawn) > 1 else []
    shown = [
        ("ROC curve", "Nearer the top left is better.", roc),
        ("Precision and recall", "Nearer the top right is better.", pr),
    ]
    if calibration.dots:
        shown.append(("Calibration", "On the diagonal, a score is a probability.", calibration))
    for caption, note, chart in shown:
        yield Figure("chart", caption, note + which, chart, "third", legend)


def score_histogram(subject: Subject) -> Iterator[Figure]:
    """The newest scores, beside the reference's."""
    scope = subject.status.scopes[0]
    reports = {"main": ("Now", scope.scores), "other1": ("Reference", scores_in(scope.reference))}
    spreads = {
        style: report._spread
        for style, (_, report) in reports.items()
        if isinstance(report, DistributionReport) and report.n
    }
    if "main" not in spreads or (scope.unlabelled is None and len(spreads) < 2):
        return
    ends = (end for spread in spreads.values() for end in (spread.lowest[0], spread.highest[-1]))
    x = Scale.covering(ends, 0)
    edges = np.linspace(x.low, x.high, _SCORE_BARS + 1)
    bars = {style: np.diff(spreads[style].share_up_to(edges[1:]), prepend=0) for style in spreads}
    chart = Chart(x, Scale.covering([0, *map(np.max, bars.values())]), "Score", "Share of rows")
    for style, heights in bars.items():
        outline_x, outline_y = edges.repeat(2)[1:-1], heights.repeat(2)
        chart.band(outline_x, np.zeros_like(outline_y), outline_y, style)
        chart.line(outline_x, outline_y, style)
    legend = [(style, reports[style][0]) for style in bars] if len(bars) > 1 else []
    dates = subject.dates_of(subject.status.unlabelled_source)
    yield Figure("chart", "Scores", "This needs no labels.", chart, "half", legend, dates)
