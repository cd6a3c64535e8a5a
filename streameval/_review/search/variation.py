"""How much a healthy share varies from period to period: with the seasons, and at random."""

from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.ranking import Floats
from streameval._review.search.shares import Mask, Shares, log_odds

# The dispersion that a rule assumes weighs as much as this many observed steps between periods.
_ASSUMED_STEPS = 2.0
# A squared step counts as at most this many variances, so an incident hardly adds to the
# dispersion. The second number is the mean of normal steps that are capped in that way.
_WIDEST_STEP, _MEAN_STEP = 2.25, 0.7785
# With about this many rows of its rarer outcome, a period's own log-odds can be trusted.
_ENOUGH_ROWS = 5
_EACH_SLICE, _ALL_SLICES = -1, (-2, -1)


class Residuals(NamedTuple):
    """How far each period lies from its expected share, in log-odds. Empty periods have NaN."""

    values: Floats
    variances: Floats  # This is the variance that sampling alone gives each value.

    @classmethod
    def of(cls, shares: Shares, expected: Floats) -> "Residuals":
        information = np.where(shares.rows > 0, shares.rows * expected * (1 - expected), np.nan)
        # Log-odds would be wild in a period with few rows, so there the slope stands in for them.
        linear = (shares.hits - shares.rows * expected) / information
        exact = log_odds(shares.smoothed()) - log_odds(expected)
        return cls(np.where(information > _ENOUGH_ROWS, exact, linear), 1 / information)

    def seasonal(self, cycle: int, least_change: float) -> tuple[Floats, Mask]:
        """How far each period usually lies from the rest of its cycle, and if that is known yet."""
        periods = self.values.shape[-1]
        count = -(-periods // cycle)

        def in_cycles(values: Floats) -> Floats:
            padding = np.full((*values.shape[:-1], count * cycle - periods), np.nan)
            return np.concatenate([values, padding], -1).reshape(*values.shape[:-1], count, cycle)

        medians = _median(cycles := in_cycles(self.values))
        # The last cycle may be only a weekend so far, so it borrows from the one before.
        medians[..., -1, :] = _median(self.values[..., -cycle:])
        by_phase = (cycles - medians).swapaxes(-1, -2)
        seen = (~np.isnan(by_phase)).sum(-1, keepdims=True)
        effect = _median(by_phase, towards_0=True)
        variance = _median(in_cycles(self.variances).swapaxes(-1, -2))
        is_large = abs(effect) > np.maximum(least_change / 3, 2.5 * np.sqrt(variance / seen))
        is_real = (seen > 1) & is_large & (variance < 1 / _ENOUGH_ROWS)
        phases = np.arange(periods) % cycle
        return np.where(is_real, effect, 0)[..., phases, 0], (seen > 1)[..., phases, 0]

    def dispersion(self, assumed: float) -> tuple[Floats, float]:
        """Each slice's dispersion, and how many steps between periods the estimate rests on.

        A slice has the dispersion that all slices have together, unless its own steps are larger.
        """
        periods = self.values.shape[-1]
        own, own_steps = self._fit(_EACH_SLICE)
        shared, steps = self._fit(_ALL_SLICES)
        # The steps of a small slice are often large by chance, and so must be clearly larger.
        is_larger = self._fit(_EACH_SLICE, allowance=1 + 2 / np.sqrt(own_steps))[0] > shared
        if periods >= 12:
            # Neighbours are often alike, which only longer steps show. Far more is an incident.
            shared = np.clip(self._fit(_ALL_SLICES, lag=3)[0], shared, 1.7 * shared)
        squares = steps * shared**2 + _ASSUMED_STEPS * assumed**2
        shared = np.sqrt(squares / (steps + _ASSUMED_STEPS))
        # Among few steps, the start and the end of an incident would pass for dispersion.
        median_step = np.nan_to_num(_median(abs(np.diff(self.values)))) if periods > 1 else 0
        most = np.maximum(1.5 * assumed, 1.5 * median_step * (own_steps >= 6))
        own = np.where(own_steps < 12, np.minimum(own, most), own)
        shared = np.where(steps < 12, np.minimum(shared, most.max(-2, keepdims=True)), shared)
        return np.maximum(own * is_larger, shared), float(steps.max())

    def _fit(self, axes: Any, lag: int = 1, allowance: Any = 1) -> tuple[Floats, Floats]:
        """By bisection, the dispersion that explains the steps of `lag` periods; and the steps."""
        values, variances = self
        squares = (values[..., lag:] - values[..., :-lag]) ** 2 / 2
        is_known = ~np.isnan(squares)
        sampling = np.where(is_known, variances[..., lag:] + variances[..., :-lag], 2) / 2
        squares, steps = np.where(is_known, squares, 0), is_known.sum(axes, keepdims=True)
        expected_sum = _MEAN_STEP * steps * allowance
        low, high = np.full(steps.shape, 1e-3), np.full(steps.shape, 10.0)
        for _ in range(8):
            middle = np.sqrt(low * high)
            sizes = np.minimum(squares / (sampling + middle**2), _WIDEST_STEP)
            is_small = sizes.sum(axes, keepdims=True) > expected_sum
            low, high = np.where(is_small, middle, low), np.where(is_small, high, middle)
        return high, steps


def _median(values: Floats, towards_0: bool = False) -> Floats:
    """Along the last axis, without NaN. `towards_0` takes the least size between two middles."""
    ascending, count = np.sort(values), (~np.isnan(values)).sum(-1, keepdims=True)
    low, high = (np.take_along_axis(ascending, at // 2, -1) for at in (count - 1, count))
    return np.asarray(np.clip(0, low, high) if towards_0 else (low + high) / 2)
