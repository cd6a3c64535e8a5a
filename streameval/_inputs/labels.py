"""What a label is, and which labels may follow the ones that came before."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import to_plain
from streameval._inputs.column import Column, shown

Label: TypeAlias = int | float | str


class KnownLabels(NamedTuple):
    """What earlier rows have fixed for all later ones.

    Classes are all text or all numbers, and so are keys and groups. One example of each tells
    which. It is the smallest, so that it does not depend on the order in which the rows came.
    """

    negative: Label | None = None  # A binary task learns its negative label from the rows.
    least_class: Label | None = None  # Only classes that were not declared need an example.
    least_key: Any = None  # A key of several columns is a tuple of (column, value) pairs.
    least_group: Label | None = None


def to_label(value: object) -> Label | None:
    """A label's one spelling: `True`, `1` and `1.0` are all `1`. What is no label gives None."""
    plain = to_plain(value)
    if isinstance(plain, float):
        if not math.isfinite(plain):
            return None
        return int(plain) if plain.is_integer() else plain
    if isinstance(plain, int):
        return int(plain)
    return plain if isinstance(plain, str) else None


def label_at(column: Column, at: int) -> Label:
    label = to_label(column.values.item(at))
    if label is None:
        column.refuse(at, "labels must be finite numbers or text, and not missing. Drop the row.")
    return label


def read_label_setting(name: str, value: object) -> Label | None:
    label = to_label(value)
    if label is None and value is not None:
        kind = ValueError if isinstance(to_plain(value), float) else TypeError
        raise kind(f"{name} is {shown(value)}: it must be one label, a finite number or text.")
    return label


def mixing_problem(label: Any, example: Any, noun: str = "class") -> str | None:
    """Why a label or a key cannot stand beside an earlier one, or None if it can."""
    if type(label) is tuple or type(example) is tuple:
        own, theirs = (list(dict(key)) if type(key) is tuple else None for key in (label, example))
        if own != theirs:
            others = "is a single value" if theirs is None else f"has the columns {shown(theirs)}"
            return f"another key {others}. Give every key the same columns, in the same order."
        values = zip(dict(label).values(), dict(example).values(), strict=True)
        return next(filter(None, (mixing_problem(*pair, noun) for pair in values)), None)
    if isinstance(label, str) == isinstance(example, str):
        return None
    return (
        f"text and numbers cannot be mixed, and another {noun} is {shown(example)}. "
        "Give them all one type."
    )


def are_plain(values: Sequence[Any], example: Label | None) -> bool:
    """Whether the values need no further check: all are `str` or all `int`, like the example."""
    types = set(map(type, values))
    return types in ({str}, {int}) and (example is None or type(example) in types)


def least(noun: str, examples: Iterable[Label | None]) -> Label | None:
    """The smallest of several accumulators' examples, or an error if text would meet numbers."""
    given = [example for example in examples if example is not None]
    for example in given:
        if problem := mixing_problem(example, given[0], noun):
            raise ValueError(f"cannot merge: one part has the {noun} {shown(example)}: {problem}")
    return min(given, default=None)


def matches(values: NDArray[Any], label: Label) -> NDArray[np.bool_]:
    """Where `values` equal the label exactly, as Python would compare them."""
    cast = _cast_exactly(label, values.dtype)
    found: NDArray[np.bool_] = np.zeros(len(values), bool) if cast is None else values == cast
    return found


@lru_cache(maxsize=256)
def _cast_exactly(label: Label, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """The label in that type, or None if that would round it and so match its neighbours."""
    try:
        with np.errstate(over="ignore", under="ignore"):
            cast = np.array(label, dtype)
    except (ValueError, OverflowError):
        return None
    return cast if cast.item() == label else None


class BinaryLabels(NamedTuple):
    """The positive label, and the rule for the negative one."""

    positive: Label
    is_declared: bool  # Without `pos_label`, only 0 and -1 can be the negative.
    is_multilabel: bool = False  # A multilabel task has no `pos_label` for a message to name.

    def read(
        self, y: Column, negative: Label | None, scores: Any = None
    ) -> tuple[NDArray[np.bool_], Label | None]:
        """Which rows are positive, and the negative label, given the one seen so far."""
        is_positive = matches(y.values, self.positive)
        others = len(is_positive) - np.count_nonzero(is_positive)
        if not others:
            return is_positive, negative
        if negative is None:
            negative = self._admit(y, int(is_positive.argmin()), None, scores)
        is_negative = matches(y.values, negative)
        if np.count_nonzero(is_negative) < others:
            self._admit(y, int((is_positive | is_negative).argmin()), negative, scores)
        return is_positive, negative

    def shared_negative(self, negatives: Sequence[Label | None]) -> Label | None:
        """The one negative label of several accumulators' rows."""
        seen = [label for label in dict.fromkeys(negatives) if label is not None]
        if len(seen) > 1:
            raise ValueError(
                f"cannot merge: {shown(seen[1])} is {self._third_beside(seen[0])}. "
                "Give every part the same two labels."
            )
        return seen[0] if seen else None

    def as_negative(self, value: object) -> Label | None:
        """The label, if `read` would take it as the negative one."""
        label = to_label(value)
        try:
            return self.read(Column.read("y", label), None)[1]
        except ValueError:
            return None

    def _third_beside(self, negative: Label) -> str:
        return f"a third label, beside {shown(self.positive)} (positive) and {shown(negative)}"

    def _admit(self, y: Column, row: int, negative: Label | None, scores: Any) -> Label:
        """The label in this row, if it can become the negative one. Otherwise say why not."""
        label = label_at(y, row)
        # If the scores all look like labels, the two arguments were swapped instead.
        if (
            (negative is not None or not self.is_declared)
            and isinstance(label, float)
            and 0 < label < 1
            and (scores is None or not np.isin(scores, (-1, 0, 1)).all())
        ):
            y.refuse(
                row,
                "it looks like a soft label. Give its score as two weighted rows: a positive with "
                f"sample_weight={label:g}, and a negative with sample_weight={1 - label:g}.",
            )
        if self.is_multilabel and (label not in (0, -1) or negative is not None):
            y.refuse(
                row,
                "each label's column must hold 1 and 0, True and False, or 1 and -1, the same "
                "throughout. Mark unknown cells with ignore_label, and pass y before score.",
            )
        if not self.is_declared and label not in (0, -1) and negative is None:
            y.refuse(
                row,
                "without pos_label, labels must be 1 and 0, True and False, or 1 and -1. "
                "Name the positive class with pos_label=..., and pass y before score.",
            )
        if isinstance(label, str) != isinstance(self.positive, str):
            y.refuse(
                row,
                f"text and numbers cannot be mixed, and the positive label is "
                f"{shown(self.positive)}. Give y and pos_label the same type.",
            )
        if negative is not None:
            remedy = "Correct it or pos_label, or drop such rows with ignore_label."
            if isinstance(label, float):
                remedy = "It looks like a score: pass y before score."
            y.refuse(row, f"{self._third_beside(negative)}. {remedy}")
        return label
