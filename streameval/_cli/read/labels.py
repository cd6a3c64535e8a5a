"""Turns cells into labels, and says in the command's terms why one does not fit the task."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from streameval._cli.problems import EMPTY, BadRow
from streameval._cli.read.names import listed, loosely
from streameval._inputs.column import shown
from streameval._inputs.labels import BinaryLabels, KnownLabels, Label, mixing_problem, to_label

_NUMBER = re.compile(r"[+-]?[0-9]{1,40}([.,][0-9]{0,40})?([eE][+-]?[0-9]{1,2})?")
_TRUTHS = {"true": 1, "false": 0}
# How R, pandas, databases and spreadsheets write a missing value.
_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})


def _plain(text: str) -> str:
    """An accent is the same whether or not it is a character of its own."""
    return unicodedata.normalize("NFC", text.strip())


def parse_label(text: str) -> Label:
    """`1`, `1.0`, `TRUE` and `true` are one label."""
    text = _plain(text)
    if not _NUMBER.fullmatch(text):
        return _TRUTHS.get(text.casefold(), text)
    number = Decimal(text.replace(",", "."))
    return int(number) if number == int(number) else float(number)


def read_key(cell: str | None, column: str) -> str:
    """Keys and ids stay text, so that every format gives the same."""
    if not (key := _plain(cell or "")):
        raise BadRow(EMPTY, column)
    return key


class LabelRule:
    """`read` changes nothing, so that a row that fails later teaches it nothing."""

    def __init__(self, keep_na: bool) -> None:
        self._keep_na = keep_na

    def read(self, cell: object, column: str) -> Label:
        label = parse_label(cell) if isinstance(cell, str) else to_label(cell)
        if label is None or label == "":
            raise BadRow(EMPTY, column)
        if label in _MISSING and not self._keep_na:
            reason = "that marks a missing value. Fill it in, or pass --keep-na if it is a class."
            raise BadRow(reason, column, cell)
        return self._fit(label, column, cell)

    def _fit(self, label: Label, column: str, cell: object) -> Label:
        raise NotImplementedError

    def learn(self, label: Label) -> None:
        """Of a row that counts."""

    def resume(self, known: KnownLabels) -> None:
        for label in (known.negative, known.least_class):
            if label is not None:
                self.learn(label)


class TwoLabels(LabelRule):
    def __init__(self, pos_label: Label | None, keep_na: bool) -> None:
        super().__init__(keep_na)
        self._labels = BinaryLabels(1 if pos_label is None else pos_label, pos_label is not None)
        self._negative: Label | None = None

    def _fit(self, label: Label, column: str, cell: object) -> Label:
        positive, is_declared, _ = self._labels
        if label in (positive, self._negative):
            return label
        if not is_declared and self._labels.as_negative(label) is None:
            reason = (
                "labels must be 1 and 0, true and false, or 1 and -1. For two others, name the "
                "positive one with --pos-label. For more classes, use --pred or several --score."
            )
            raise BadRow(reason, column, cell)
        # Either could be the wrong one, and skipping the right one would look plausible.
        if self._negative is not None:
            reason = (
                f"that is a third label, beside {shown(positive)} (positive) and "
                f"{shown(self._negative)}. Correct or remove the wrong one, or check --pos-label."
            )
            raise BadRow(reason, column, cell, skippable=False)
        if self._labels.as_negative(label) is None:
            reason = f"text and numbers cannot be mixed, and --pos-label is {shown(positive)}."
            raise BadRow(f"{reason} Correct one of them.", column, cell)
        return label

    def learn(self, label: Label) -> None:
        if label != self._labels.positive:
            self._negative = label


class DeclaredClasses(LabelRule):
    def __init__(self, classes: Sequence[Label]) -> None:
        super().__init__(keep_na=True)
        self._classes = {parse_label(str(name)): name for name in classes}
        self._loose: dict[str, list[Label]] = {}
        for name in classes:
            self._loose.setdefault(loosely(str(name)), []).append(name)

    def _fit(self, label: Label, column: str, cell: object) -> Label:
        if label in self._classes:
            return self._classes[label]
        if len(alike := self._loose.get(loosely(str(label)), [])) == 1:
            return alike[0]
        reason = (
            f"it is none of the classes {listed(list(self._classes.values()))}. Correct it, or "
            "name each --score column's class with --class."
        )
        raise BadRow(reason, column, cell)


class FoundClasses(LabelRule):
    _example: Label | None = None

    def _fit(self, label: Label, column: str, cell: object) -> Label:
        if isinstance(label, float):
            raise BadRow(
                "it looks like a score, not a class. For scores, use --score.", column, cell
            )
        if self._example is not None and (problem := mixing_problem(label, self._example)):
            raise BadRow(problem, column, cell, skippable=False)
        return label

    def learn(self, label: Label) -> None:
        self._example = label if self._example is None else self._example
