"""The four confusion counts."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from streameval._state.run import Mass, Masses

# Many classes' counts: a row for each field of `Confusion`, and a column for each class.
ClassCounts: TypeAlias = Masses


class Confusion(NamedTuple):
    tp: Mass = 0
    fp: Mass = 0
    tn: Mass = 0
    fn: Mass = 0

    @property
    def positives(self) -> Mass:
        return self.tp + self.fn

    @property
    def negatives(self) -> Mass:
        return self.tn + self.fp

    @property
    def total(self) -> Mass:
        return self.positives + self.negatives

    @property
    def weighted(self) -> bool:
        return isinstance(self.total, float)

    def plus(self, other: "Confusion") -> "Confusion":
        tp, fp, tn, fn = other
        return Confusion(self.tp + tp, self.fp + fp, self.tn + tn, self.fn + fn)

    def uniform(self) -> "Confusion":
        """All four as floats if any is one, whichever classes the weighted rows fell in."""
        return Confusion(*map(float, self)) if self.weighted else self

    def swapped(self) -> "Confusion":
        """The same rows, with the other class as the positive one."""
        return Confusion(tp=self.tn, fp=self.fn, tn=self.tp, fn=self.fp)


def stacked(classes: Sequence[Confusion]) -> ClassCounts:
    return np.array(classes).T


def unstacked(classes: ClassCounts) -> list[Confusion]:
    return list(map(Confusion, *classes.tolist()))


def pooled(classes: ClassCounts) -> Confusion:
    return Confusion._make(classes.sum(axis=1).tolist())
