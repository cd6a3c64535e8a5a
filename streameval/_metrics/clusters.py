"""How much a metric varies if the rows of a group are alike, as one user's are.

The rows' influences are summed within each group before they are squared (Obuchowski, 1997).
An influence here is how far one unit of a row's weight moves the metric.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval._metrics.differences import z_to_t
from streameval._metrics.intervals import UNDEFINED, Estimate, effective_rows
from streameval._metrics.ranking import Floats
from streameval._state.groups import GroupedRows


class GroupSpread(NamedTuple):
    """A metric's variance if whole groups are sampled, and not single rows."""

    variance: float
    groups: float  # These are effective groups: a few large ones count as fewer.
    design_effect: float  # This is the variance over that of independent rows.

    @classmethod
    def of(cls, influences: Floats, rows: GroupedRows, frequencies: bool) -> "GroupSpread":
        weights = np.ones(len(influences)) if rows.weights is None else rows.weights
        with np.errstate(all="ignore"):
            weighted = weights * influences
            sums, sizes = np.bincount(rows.groups, weighted), np.bincount(rows.groups, weights)
            of_groups, of_rows = sums @ sums, weighted @ (influences if frequencies else weighted)
            if of_rows > 0:
                effect = of_groups / of_rows
            else:  # The rows show no variance, so each group counts as just one row.
                effect = sizes @ sizes / (weights.sum() if frequencies else weights @ weights)
            groups = effective_rows(sizes, sizes * sizes)
        if len(sizes) < 2:
            return cls(math.nan, groups, math.nan)
        # The influences are measured from the rows' own metric, and so are a little too small.
        factor = groups / max(groups - 1, 1)
        return cls(float(of_groups) * factor, groups, float(effect) * factor)

    def widened(self, estimate: Estimate) -> Estimate:
        """Divides the rows by the design effect, but never narrows (Korn and Graubard, 1998)."""
        if math.isnan(self.design_effect):
            return UNDEFINED
        scale, freedom = math.sqrt(self.design_effect), max(self.groups - 1, 1)
        return estimate._replace(ends=lambda z: estimate.ends(max(scale * z_to_t(z, freedom), z)))


def over_groups(values: Floats, masses: Floats) -> tuple[float, float, float]:
    """The mean of one value for each group that has one, its variance, and the effective groups."""
    is_defined = ~np.isnan(values)
    if not is_defined.any():
        return math.nan, math.nan, 0.0
    with np.errstate(all="ignore"):
        values, masses = values[is_defined], masses[is_defined]
        masses = np.ldexp(masses, -math.frexp(masses.max())[1])  # Now their squares fit a float.
        mean = float((masses * values).sum() / masses.sum())
        terms, groups = masses * (values - mean) / masses.sum(), effective_rows(masses, masses**2)
        variance = float((terms * terms).sum()) * groups / max(groups - 1, 1)
    return mean, variance if len(values) > 1 else math.nan, groups
