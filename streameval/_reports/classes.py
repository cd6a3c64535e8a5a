"""What the reports of several classes or labels have in common, and the page that they print as."""

import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Generic, TypeVar

from streameval._inputs.labels import Label
from streameval._metrics import averages
from streameval._reports.binary import BinaryReport
from streameval._reports.layout import (
    Grid,
    Page,
    Printable,
    format_bounds,
    format_count,
    format_mass,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.parts import Intervals
from streameval._reports.table import (
    AVERAGES,
    ClassShares,
    cached,
    fit_for_json,
    flat_values,
    key_of,
    keys_of_view,
    under,
)
from streameval._state.counts import ClassCounts, is_present

Part = TypeVar("Part", bound=ClassShares, covariant=True)

MOST_ROWS = 40
ROWS_OF_MANY = 20
MOST_NAMES = 10


class ClassesReport(Printable, Intervals, Generic[Part]):
    """The base of the reports that have one `Part` for each class or label."""

    _INTERVALS = ("accuracy",)
    _NOUNS = ("class", "classes")

    @property
    def n(self) -> int:
        raise NotImplementedError

    @property
    def total_weight(self) -> float:
        raise NotImplementedError

    @property
    def classes(self) -> tuple[Label, ...]:
        raise NotImplementedError

    @property
    def _listed_counts(self) -> ClassCounts:
        raise NotImplementedError

    @property
    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    @cached
    def _part_by_name(self) -> dict[Label, Part]:
        return dict(zip(self.classes, self._parts, strict=True))

    @property
    def per_class(self) -> Mapping[Label, Part]:
        """Each class's results against the rest, by name. O(classes), on first use."""
        return MappingProxyType(self._part_by_name)

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar in the report, its averages and its classes.

        Returns:
            A flat dictionary that is fit for JSON: NaN and infinity are None.

        Cost:
            O(classes). With scores, also a few sweeps of each class's, and one sort of them all.

        Examples:
            >>> import streameval as se
            >>> matrix = se.ConfusionMatrix()
            >>> matrix.update(["cat", "dog"], ["cat", "cat"])
            >>> values = matrix.compute().to_dict()
            >>> values["class/cat/recall"], values["class/dog/precision"]
            (1.0, None)
        """
        values: dict[str, Any] = flat_values(self)
        for name in AVERAGES:
            values |= under(name, flat_values(getattr(self, name)))
        values = fit_for_json(values)
        for label, part in self.per_class.items():
            own = (
                part.to_dict()
                if isinstance(part, BinaryReport)
                else fit_for_json(flat_values(part))
            )
            values |= under(f"class/{key_of(label)}", own)
        return values

    def __repr__(self) -> str:
        accuracy = getattr(self, "accuracy", None)
        return f"{type(self).__name__}(n={self.n}, accuracy={accuracy})"

    def _page(self) -> Page:
        names, parts, (noun, nouns) = self.classes, self._parts, self._NOUNS
        supports = averages.supports(self._listed_counts).tolist()
        means = {name: getattr(self, name) for name in AVERAGES}
        keys, ranked = (keys_of_view(means["macro"], *groups) for groups in ((), ["ranking"]))

        def shares(view: object) -> list[str]:
            return [format_share(getattr(view, key)) for key in keys]

        shown, notes = list(range(len(names))), []
        if len(shown) > MOST_ROWS:
            shown.sort(key=lambda at: (_nan_last(parts[at].f1), -supports[at]))
            del shown[ROWS_OF_MANY:]
            notes.append(
                f"These are the {ROWS_OF_MANY} {nouns} with the lowest F1. "
                f"per_class and to_dict() have all {len(names):,}."
            )
        summary = {key: getattr(self, key) for key in keys_of_view(self, "summary")}
        summary |= {f"top_{k}_accuracy": v for k, v in getattr(self, "top_k_accuracy", {}).items()}
        per_class = [
            [format_name(names[at]), *shares(parts[at]), format_mass(supports[at])] for at in shown
        ]
        grids: list[Grid] = [
            [["metric", "value"], *([key, format_share(value)] for key, value in summary.items())],
            [["average", *keys], *([name, *shares(view)] for name, view in means.items())],
            [[noun, *keys, "support"], *per_class],
        ]
        notes += self._notes_on_left_out(ranked)
        if not getattr(self, "exact", True):
            bounds = [
                [name, *(format_bounds(*getattr(view, f"{key}_bounds")) for key in ranked)]
                for name, view in means.items()
            ]
            grids.insert(2, [["bounds", *ranked], *bounds])
            notes.append(
                "Scores are gathered in bins, so roc_auc, average_precision and the curves are "
                f"estimates. per_class has each {noun}'s bounds. The rest here is exact."
            )
        title = f"{format_rows(self.n, self.total_weight)}, {format_count(len(names), noun, nouns)}"
        return Page(title, grids, notes)

    def _notes_on_left_out(self, ranked: Sequence[str]) -> Iterator[str]:
        are_in = is_present(self._listed_counts).tolist()
        cases = {"Averages": ("neither seen nor predicted", are_in)}
        for key in ranked:
            is_defined = [not math.isnan(getattr(part, key)) for part in self._parts]
            cases[f"Macro and weighted {key}"] = "undefined there", is_defined
        for subject, (reason, is_in) in cases.items():
            missing = [name for name, kept in zip(self.classes, is_in, strict=True) if not kept]
            if self.n and missing:
                how_many = format_count(len(missing), *self._NOUNS)
                yield f"{subject} leave out {how_many} ({reason}): {_listed(missing)}."


def _nan_last(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _listed(names: Sequence[Label]) -> str:
    rest = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(format_name, names[:MOST_NAMES])) + rest
