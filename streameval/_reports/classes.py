"""What the reports of several classes or labels have in common, and the page that they print as."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from types import MappingProxyType
from typing import Any, Generic, TypeVar, cast

from streameval._inputs.column import shown
from streameval._inputs.keys import read_listed_names
from streameval._inputs.labels import Label, mixing_problem
from streameval._inputs.settings import read_choice
from streameval._metrics import averages
from streameval._metrics.averages import Averaging
from streameval._reports.intervals import Comparable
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
from streameval._reports.parts import AverageReport
from streameval._reports.table import (
    AVERAGES,
    ClassShares,
    cached,
    flat_values,
    keys_of_view,
)
from streameval._state.counts import ClassCounts, is_present
from streameval._state.matrix import widened

Part = TypeVar("Part", bound=ClassShares, covariant=True)
Average = TypeVar("Average", bound=AverageReport, covariant=True)

MOST_ROWS = 40
ROWS_OF_MANY = 20
MOST_NAMES = 10


class ClassesReport(Printable, Comparable, Generic[Part, Average]):
    """The base of the reports that have one `Part` for each class or label."""

    _CHILDREN: tuple[str, ...] = AVERAGES
    _NAMED = "class"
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
        """The four counts of each class, in the order of `classes`."""
        raise NotImplementedError

    @property
    def _parts(self) -> Sequence[Part]:
        raise NotImplementedError

    @cached
    def _part_by_name(self) -> dict[Label, Part]:
        parts = zip(self.classes, self._parts, strict=True)
        return {name: self._one_class(part, name) for name, part in parts}

    @property
    def per_class(self) -> Mapping[Label, Part]:
        """Each class's results against the rest, by name. O(classes), on first use."""
        return MappingProxyType(self._part_by_name)

    @property
    def macro(self) -> Average:
        """The plain mean over the classes."""
        return self._average_of_all("macro")

    @property
    def micro(self) -> Average:
        """The metrics of all classes' pooled counts, and of any scores pooled likewise."""
        return self._average_of_all("micro")

    @property
    def weighted(self) -> Average:
        """The mean over the classes, weighted by support."""
        return self._average_of_all("weighted")

    def _average_of_all(self, kind: str) -> Average:
        """The report keeps the view, which in turn keeps any scores that it has pooled."""
        known: dict[str, Average] = self.__dict__.setdefault("_averages", {})
        if kind not in known:
            counts = self._listed_counts
            known[kind] = self._average(kind, averages.KINDS[kind], counts, range(counts.shape[1]))
        return known[kind]

    def _named_parts(self) -> Mapping[Label, Part]:
        return self._part_by_name

    def _frame_rows(self, intervals: bool) -> tuple[str, Mapping[Any, Mapping[str, float]]]:
        rows, supports = {}, averages.supports(self._listed_counts).tolist()
        for (name, part), support in zip(self._part_by_name.items(), supports, strict=True):
            values = flat_values(part)
            values = cast(Comparable, part)._with_intervals(values) if intervals else values
            rows[name] = values | {"support": support}
        return self._NOUNS[0], rows

    def _read_classes(
        self, name: str, given: Any, places: Mapping[Label, int]
    ) -> dict[Label, None]:
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        labels = read_listed_names(
            name, () if given is None else given if is_list else [given], "class"
        )
        for label in labels:
            # A class that is found in the rows may just not have come yet.
            is_awaited = self._finds_classes and not mixing_problem(
                label, next(iter(places), label)
            )
            if label not in places and not is_awaited:
                raise ValueError(
                    f"{name} has {shown(label)}, which is none of the classes, "
                    f"{shown(self.classes)}."
                )
        return dict.fromkeys(labels)

    @property
    def _finds_classes(self) -> bool:
        return False

    def average(
        self,
        kind: str,
        *,
        only: Iterable[Label] | None = None,
        without: Iterable[Label] | None = None,
    ) -> Average:
        """The average over some of the classes, as scikit-learn's `labels=` gives it.

        Unlike with `ignore_label`, every row still counts, so the others' errors stay.

        Args:
            kind: `"macro"`, `"micro"` or `"weighted"`.
            only: The classes to average. In a macro average, each counts even if it has no rows.
            without: The classes to leave out, such as a background.

        Returns:
            A view like `macro`.

        Raises:
            ValueError: The kind is unknown, or a class was not declared.

        Cost:
            O(classes).

        Examples:
            >>> import streameval as se
            >>> report = se.ConfusionMatrix().evaluate([0, 0, 1, 2], [1, 2, 1, 2])
            >>> round(report.average("micro", without=[0]).f1, 4)
            0.6667
        """
        averaging = averages.KINDS[read_choice("kind", kind, AVERAGES)]
        places = dict(zip(self.classes, count()))
        chosen, left_out = (
            self._read_classes(name, given, places)
            for name, given in (("only", only), ("without", without))
        )
        names = [name for name in (places if only is None else chosen) if name not in left_out]
        listed = [places[name] for name in names if name in places]
        counts = widened(self._listed_counts[:, listed], len(names), self._listed_counts.dtype)
        if only is not None and kind == "macro":
            averaging = averages.macro_of_all
        return self._average(kind, averaging, counts, listed)

    def _average(
        self, kind: str, averaging: Averaging, counts: ClassCounts, places: Sequence[int]
    ) -> Average:
        """The view of the classes in those places, which have those counts."""
        raise NotImplementedError

    def __repr__(self) -> str:
        accuracy = getattr(self, "accuracy", None)
        return f"{type(self).__name__}(n={self.n}, accuracy={accuracy})"

    def _page(self) -> Page:
        names, parts, (noun, nouns) = self.classes, self._parts, self._NOUNS
        supports = averages.supports(self._listed_counts).tolist()
        means = {name: getattr(self, name) for name in AVERAGES}
        keys, ranked = (keys_of_view(means["micro"], *groups) for groups in ((), ["ranking"]))

        def shares(view: object) -> list[str]:
            return [format_share(getattr(view, key)) for key in keys]

        shown, notes = list(range(len(names))), []
        if len(shown) > MOST_ROWS:
            order, name = ("f1", "F1") if "f1" in keys else ("roc_auc", "AUC")
            shown.sort(key=lambda at: (_nan_last(getattr(parts[at], order, 0)), -supports[at]))
            del shown[ROWS_OF_MANY:]
            notes.append(
                f"These are the {ROWS_OF_MANY} {nouns} with the lowest {name}. "
                f"per_class and to_dict() have all {len(names):,}."
            )
        summary = {key: getattr(self, key) for key in keys_of_view(self, "summary")}
        summary |= {f"top_{k}_accuracy": v for k, v in getattr(self, "top_k_accuracy", {}).items()}
        for name, view in means.items():
            summary |= {f"{name} {key}": getattr(view, key) for key in keys_of_view(view, "finer")}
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
        cases = (
            {"Averages": ("neither seen nor predicted", are_in)}
            if hasattr(self, "accuracy")
            else {}
        )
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
