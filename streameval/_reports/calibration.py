"""The results that take scores as probabilities."""

from functools import cached_property

from streameval._inputs.questions import read_calibration_bins
from streameval._metrics import probabilities
from streameval._reports.ranking import Ranking


class Calibration(Ranking):
    """NaN unless the scores lie in [0, 1] or are declared logits. Estimates unless `exact`."""

    _logits: bool

    @cached_property
    def _losses(self) -> probabilities.Losses:
        return probabilities.losses(self._table, self._logits)

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the true class's probability), unclipped. One sweep, on first use."""
        return self._losses.log_loss

    @property
    def brier(self) -> float:
        """The mean of (probability - label) squared. One sweep, on first use."""
        return self._losses.brier

    def calibration_curve(self, bins: int = 10) -> probabilities.CalibrationCurve:
        """`(observed, predicted, weight)` for each of `bins` equal stretches of [0, 1] with rows.

        They are the share of positives, the mean probability, and the rows. One sweep.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75])
        >>> metrics.compute().calibration_curve(bins=2).weight
        array([1., 3.])
        """
        count = read_calibration_bins(bins)
        return probabilities.calibration_curve(self._table, self._logits, count)

    def calibration_error(self, bins: int = 10) -> float:
        """The mean gap between `observed` and `predicted` on that curve, by `weight`. One sweep.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.75, 0.75])
        >>> metrics.compute().calibration_error()
        0.25
        """
        return probabilities.calibration_error(self.calibration_curve(bins))
