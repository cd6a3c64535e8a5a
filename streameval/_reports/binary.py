"""The report of a binary task."""

from streameval._inputs.numbers import read_number
from streameval._metrics import averages
from streameval._metrics import counts as metrics
from streameval._metrics.counts import Metric
from streameval._metrics.intervals import SHARES
from streameval._reports.binary_page import PARTS, SUMMARY, binary_page
from streameval._reports.calibration import Calibration
from streameval._reports.decisions import Decisions
from streameval._reports.flat import FINER, fit_for_json, under
from streameval._reports.layout import Page
from streameval._reports.parts import AverageReport, ClassReport, PrecisionRecall
from streameval._reports.ranking import Readable
from streameval._state.confusion import Confusion, stacked

_COUNTS = ("n", "total_weight", "threshold", "tp", "fp", "tn", "fn")


class BinaryReport(PrecisionRecall, Decisions, Calibration):
    """What `BinaryMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. Attributes cost O(1) unless they say otherwise.
    `precision`, `recall`, `f1` and `fbeta` are those of the positive class.

    >>> import streameval as se
    >>> metrics = se.BinaryMetrics()
    >>> metrics.update([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
    >>> report = metrics.compute()
    >>> report.roc_auc, report.precision, report.macro.recall
    (0.875, 1.0, 0.75)
    """

    _FIELDS = (*_COUNTS, *PrecisionRecall._FIELDS, *SUMMARY, *FINER, "exact")
    _INTERVALS = ("roc_auc", *SHARES)
    _origin: Readable  # At the accumulator's own threshold, where binned counts are exact too.

    def __init__(self, tally: Readable, origin: Readable, logits: bool = False) -> None:
        fields = self.__dict__
        fields["_tally"], fields["_origin"], fields["_logits"] = tally, origin, logits

    def _evaluate(self, metric: Metric) -> float:
        return metric(self._tally.confusion)

    def _counts_at(self, threshold: float) -> Confusion:
        return self._origin.at(threshold).confusion

    @property
    def _interval_counts(self) -> Confusion:
        return self._tally.confusion

    @property
    def _classes(self) -> tuple[Confusion, Confusion]:
        return self._tally.confusion, self._tally.confusion.swapped()

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return self._tally.rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return self._tally.confusion.total

    @property
    def threshold(self) -> float:
        """A row is predicted positive when `score >= threshold`."""
        return self._tally.threshold

    @property
    def tp(self) -> float:
        """Positives predicted positive. Counts are integers, or with weights, floats."""
        return self._tally.confusion.tp

    @property
    def fp(self) -> float:
        """Negatives predicted positive."""
        return self._tally.confusion.fp

    @property
    def tn(self) -> float:
        """Negatives predicted negative."""
        return self._tally.confusion.tn

    @property
    def fn(self) -> float:
        """Positives predicted negative."""
        return self._tally.confusion.fn

    @property
    def accuracy(self) -> float:
        """The share of rows predicted right."""
        return self._evaluate(metrics.accuracy)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return averages.balanced_accuracy(stacked(self._classes))

    @property
    def specificity(self) -> float:
        """TN / (TN + FP)."""
        return self.negative.recall

    @property
    def fpr(self) -> float:
        """The false positive rate, FP / (FP + TN)."""
        return self._evaluate(metrics.false_positive_rate)

    @property
    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        return metrics.mcc(self._classes)

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        return metrics.kappa(self._classes)

    @property
    def positive(self) -> ClassReport:
        """The positive class's precision, recall, F1 and support."""
        return ClassReport(self._classes[0])

    @property
    def negative(self) -> ClassReport:
        """The negative class's precision, recall, F1 and support."""
        return ClassReport(self._classes[1])

    @property
    def macro(self) -> AverageReport:
        """The plain mean over the two classes."""
        return AverageReport(averages.macro_average, stacked(self._classes))

    @property
    def micro(self) -> AverageReport:
        """The metrics of the two classes' pooled counts."""
        return AverageReport(averages.micro_average, stacked(self._classes))

    @property
    def weighted(self) -> AverageReport:
        """The mean over the two classes, weighted by support."""
        return AverageReport(averages.weighted_average, stacked(self._classes))

    def at(self, threshold: float) -> "BinaryReport":
        """The report of the same rows at another threshold. O(log² n); with weights, O(n).

        Unless the report is `exact`, a threshold that would split a bin moves down to the
        bin's lowest score, and the new report's `threshold` says where.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1, 1], [0.2, 0.4, 0.9])
        >>> metrics.compute().at(0.4).recall
        1.0
        """
        checked = read_number("threshold", threshold, allow_infinite=True)
        return BinaryReport(self._origin.at(checked), self._origin, self._logits)

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar, flat and fit for JSON: NaN and infinity are None.

        It includes `average_precision`, `ks` and the losses, and so their sweeps.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update(1, 0.9)
        >>> values = metrics.compute().to_dict()
        >>> values["macro/f1"], values["roc_auc"]
        (1.0, None)
        """
        return fit_for_json(self._flat())

    def _flat(self) -> dict[str, float]:
        values = super()._flat()
        for part in PARTS:
            values |= under(part, getattr(self, part)._flat())
        return values

    def __repr__(self) -> str:
        return (
            f"BinaryReport(n={self.n}, threshold={self.threshold}, "
            f"f1={self.f1}, roc_auc={self.roc_auc}, exact={self.exact})"
        )

    def _page(self) -> Page:
        return binary_page(self)

    def __str__(self) -> str:
        return self._page().as_text()

    def _repr_html_(self) -> str:
        return self._page().as_html()
