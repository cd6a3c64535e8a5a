"""The report of rows that are sliced by a key."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from streameval._inputs.labels import Label
from streameval._metrics import averages, bounds
from streameval._reports.flat import fit_for_json, key_of, under
from streameval._reports.frozen import Frozen
from streameval._reports.layout import Page
from streameval._reports.sliced_page import headline, sliced_page


class Reporter(Protocol):
    def report(self, content: Any) -> Any: ...

    def combine(self, contents: Sequence[Any]) -> Any: ...


class SlicedReport(Frozen, Mapping[Label, Any]):
    """What `Sliced.compute()` returns: each key's report, in the keys' order.

    Later updates never change it. Attributes cost O(slices) unless they say otherwise.
    """

    _states: Mapping[Label, Any]
    _other: Any
    _reporter: Reporter
    _reports: dict[Label, Any]

    def __init__(self, states: Mapping[Label, Any], other: Any, reporter: Reporter) -> None:
        self.__dict__.update(_states=states, _other=other, _reporter=reporter, _reports={})

    def __getitem__(self, key: Label) -> Any:
        if key not in self._reports:
            self._reports[key] = self._reporter.report(self._states[key])
        return self._reports[key]

    def __iter__(self) -> Iterator[Label]:
        return iter(sorted(self._states))

    def __len__(self) -> int:
        return len(self._states)

    @cached_property
    def other(self) -> Any:
        """The report of the rows whose keys have no slice, of which there may be none."""
        return self._reporter.report(self._other)

    @cached_property
    def overall(self) -> Any:
        """The report of all rows, those in `other` too. One merge of the slices, on first use."""
        states = [self._states[key] for key in self]
        return self._reporter.report(self._reporter.combine([*states, self._other]))

    @property
    def n(self) -> int:
        """The rows counted, those in `other` too."""
        return int(sum(report.n for report in (*self.values(), self.other)))

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        weights: list[float] = [report.total_weight for report in (*self.values(), self.other)]
        return sum(weights)

    @cached_property
    def group_auc(self) -> float:
        """The mean of the slices' defined AUCs, weighted by their rows. `other` is no slice.

        With several classes, a slice's AUC is its macro average.
        """
        aucs = [getattr(headline(report), "roc_auc", math.nan) for report in self.values()]
        return averages.mean_of_defined(aucs, [report.n for report in self.values()])

    @cached_property
    def group_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `group_auc`."""
        reports = list(self.values())
        if all(getattr(report, "exact", True) for report in reports):
            return bounds.Bounds(self.group_auc, self.group_auc)
        each = [headline(report).roc_auc_bounds for report in reports]
        return bounds.mean_bounds(each, [report.n for report in reports], self.n)

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar, flat and fit for JSON, under `overall/`, `other/` and `slice/KEY/`.

        >>> import streameval as se
        >>> sliced = se.Sliced(se.BinaryMetrics())
        >>> sliced.update([0, 1], [0.2, 0.9], key="FR")
        >>> sliced.compute().to_dict()["slice/FR/roc_auc"]
        1.0
        """
        own = {"n": self.n, "total_weight": self.total_weight, "group_auc": self.group_auc}
        values = fit_for_json(own | under("group_auc_bounds", self.group_auc_bounds._asdict()))
        values |= under("overall", self.overall.to_dict()) | under("other", self.other.to_dict())
        for key, report in self.items():
            values |= under(f"slice/{key_of(key)}", report.to_dict())
        return values

    def __repr__(self) -> str:
        return f"SlicedReport(n={self.n}, slices={len(self)})"

    def _page(self) -> Page:
        return sliced_page(self)

    def __str__(self) -> str:
        return self._page().as_text()

    def _repr_html_(self) -> str:
        return self._page().as_html()
