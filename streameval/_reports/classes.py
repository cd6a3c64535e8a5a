"""What the reports of several classes or labels have in common."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Generic, TypeVar

from streameval._inputs.labels import Label
from streameval._metrics import averages
from streameval._reports.flat import fit_for_json, flat_values, key_of, under
from streameval._reports.frozen import Frozen
from streameval._reports.intervals import Intervals
from streameval._reports.layout import Page
from streameval._reports.parts import PrecisionRecall
from streameval._reports.ranked_parts import PooledRanking, RankedAverageReport
from streameval._reports.ranking import Ranking
from streameval._state.columns import Columns
from streameval._state.confusion import ClassCounts

Part = TypeVar("Part", bound=PrecisionRecall, covariant=True)

AVERAGES = ("macro", "micro", "weighted")


class ClassesReport(Intervals, Generic[Part]):
    _INTERVALS = ("accuracy",)
    _SUMMARY: tuple[str, ...]  # The scalars that are shares.

    @property
    def classes(self) -> tuple[Label, ...]:
        """The names, in the order of `per_class`."""
        raise NotImplementedError

    @property
    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    def _page(self) -> Page:
        raise NotImplementedError

    @cached_property
    def _part_by_name(self) -> dict[Label, Part]:
        return dict(zip(self.classes, self._parts, strict=True))

    @property
    def per_class(self) -> Mapping[Label, Part]:
        """Each class's results against the rest, by name. O(classes), on first use."""
        return MappingProxyType(self._part_by_name)

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar, flat and fit for JSON: NaN and infinity are None. It sweeps all classes.

        >>> import streameval as se
        >>> matrix = se.ConfusionMatrix()
        >>> matrix.update(["cat", "dog"], ["cat", "cat"])
        >>> values = matrix.compute().to_dict()
        >>> values["class/cat/recall"], values["class/dog/precision"]
        (1.0, None)
        """
        values = self._scalars()
        for name in AVERAGES:
            values |= under(name, getattr(self, name)._flat())
        for label, part in self.per_class.items():
            values |= under(f"class/{key_of(label)}", part._flat())
        return fit_for_json(values)

    def _scalars(self) -> dict[str, float]:
        return flat_values(self, ("n", "total_weight", *self._SUMMARY))

    def __repr__(self) -> str:
        values = flat_values(self, ("n", "accuracy"))
        shown = ", ".join(f"{name}={value}" for name, value in values.items())
        return f"{type(self).__name__}({shown})"

    def __str__(self) -> str:
        return self._page().as_text()

    def _repr_html_(self) -> str:
        return self._page().as_html()


class RankedAverages(Frozen):
    """The averages of a report whose classes each have a column of scores."""

    _columns: Columns

    @property
    def _counts(self) -> ClassCounts:
        raise NotImplementedError

    @property
    def _parts(self) -> Sequence[Ranking]:
        raise NotImplementedError

    @cached_property
    def macro(self) -> RankedAverageReport:
        """The plain mean over the classes. O(classes)."""
        weights = [1] * len(self._parts)
        return RankedAverageReport(averages.macro_average, self._counts, self._parts, weights)

    @cached_property
    def micro(self) -> RankedAverageReport:
        """The metrics of all classes' pooled counts and scores."""
        pool = [PooledRanking(self._columns)]
        return RankedAverageReport(averages.micro_average, self._counts, pool, [1])

    @cached_property
    def weighted(self) -> RankedAverageReport:
        """The mean over the classes, weighted by support. O(classes)."""
        weights = averages.supports(self._counts).tolist()
        return RankedAverageReport(averages.weighted_average, self._counts, self._parts, weights)

    @cached_property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores in any class."""
        return all(part.exact for part in self._parts)
