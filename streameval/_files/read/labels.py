"""Turns cells into labels, and says in the command's terms why one does not fit the task."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from streameval._files.origin import Origin
from streameval._files.problems import EMPTY, NESTED, BadRow
from streameval._files.read.names import loosely
from streameval._files.read.nested import NESTED_MARK
from streameval._inputs.column import listed, shown
from streameval._inputs.labels import Label, to_label

MISSING_KEY = "(missing)"
_NUMBER = re.compile(r"[+-]?[0-9]{1,40}([.,][0-9]{0,40})?([eE][+-]?[0-9]{1,2})?")
# After a gap, pandas writes 101 as 101.0. A code such as 007, or the version 1.10, is not this.
WHOLE_NUMBER = r"^(-?(?:0|[1-9][0-9]*))\.0+$"
_ZERO_PADDED = re.compile(r"0[0-9]+")
_TRUTHS = {"true": 1, "false": 0}
# A saved state has this among its spellings if it read codes such as 01 as numbers.
_NO_CODES = "no codes"
# R, pandas, databases and spreadsheets write a missing value in these ways.
_MISSING = frozenset({"NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
# If the positive label is a number, a state needs a number for the negative one too. This one
# stands in for a negative label that is text, or for all the others under --rest.
_OTHER_NUMBER = -(2**31)


def normalised(text: str) -> str:
    """Trims the text, and composes its accents, so that both ways to write one are equal."""
    return unicodedata.normalize("NFC", text.strip())


def parse_label(text: str, keeps_codes: bool = False) -> Label:
    """`1`, `1.0`, `TRUE` and `true` are one label. With `keeps_codes`, `01` is text."""
    text = normalised(text)
    if not _NUMBER.fullmatch(text) or (keeps_codes and _ZERO_PADDED.fullmatch(text)):
        return _TRUTHS.get(text.casefold(), text)
    number = Decimal(text.replace(",", "."))
    return int(number) if number == int(number) else float(number)


def read_key(cell: str | None, column: str) -> str:
    """A slice's key stays text, so that every format gives the same one."""
    if (key := normalised(cell or "")).startswith(NESTED_MARK):
        raise BadRow(NESTED, column)
    return re.sub(WHOLE_NUMBER, r"\1", key) or MISSING_KEY


def read_group(cell: str | None, column: str) -> str:
    """As `read_key`, but not empty: rows that lack a group would pass for one very large group."""
    if not normalised(cell or ""):
        raise BadRow(EMPTY, column)
    return read_key(cell, column)


class LabelRule:
    """Which labels a task takes. It learns from the rows, and so is given only those that count."""

    _keeps_codes = True

    def __init__(self, keep_na: bool) -> None:
        self._keep_na = keep_na
        # The words that cells use for 1 and 0, such as "true", are saved with the state.
        self.spellings: dict[str, str] = {}

    def parse(self, cell: object, column: str) -> Label:
        """The cell's label, with no regard to other rows. The rule learns nothing from it."""
        label = parse_label(cell, self._keeps_codes) if isinstance(cell, str) else to_label(cell)
        if label is None or label == "":
            raise BadRow(EMPTY, column)
        if isinstance(label, str) and label.startswith(NESTED_MARK):
            raise BadRow(NESTED, column)
        if label in _MISSING and not self._keep_na:
            reason = (
                "that marks a missing value. Empty the cell, or pass --keep-na if it is a class."
            )
            raise BadRow(reason, column, cell)
        return label

    def preview(self, labels: Iterable[Label]) -> None:
        """Looks at a whole batch's labels, before any is read."""

    def read(self, cell: object, column: str) -> Label:
        """The label as the accumulator takes it."""
        raise NotImplementedError

    def settled(self, labels: Sequence[Any]) -> Sequence[Any]:
        """Labels that were read earlier, as they would be read now."""
        return labels

    def prepare(self, accumulator: Any) -> None:
        """Makes the accumulator fit for the labels that are read from now on."""

    def resume(self, accumulator: Any, origin: Origin | None) -> None:
        """Learns what the accumulator's settings and any saved rows have shown."""


class BinaryRule(LabelRule):
    """A binary task's rule. Unless it is given, the first other label becomes the negative one."""

    def __init__(
        self, pos_label: Label | None, neg_label: Label | None, rest: bool, keep_na: bool
    ) -> None:
        super().__init__(keep_na)
        self.positive = 1 if pos_label is None else pos_label
        self._keeps_codes = self._is_declared = (pos_label, neg_label) != (None, None)
        self._takes_the_rest, self._given_negative = rest, neg_label
        self._negative: Label | None = None

    def read(self, cell: object, column: str) -> Label:
        label, positive = self.parse(cell, column), self.positive
        if label == positive:
            return positive
        is_text = isinstance(positive, str)
        if self._takes_the_rest:
            return f"not {positive}" if is_text else _OTHER_NUMBER
        if self._given_negative is not None:
            if label != self._given_negative:
                both = f"{shown(positive)} nor --neg-label {shown(self._given_negative)}"
                raise BadRow(f"it is neither {both}. Correct it.", column, cell)
            # A state that has learnt another spelling goes on with that.
            label = label if self._negative is None else self._negative
        if not self._is_declared and label not in (0, -1):
            reason = (
                "labels must be 1 and 0, true and false, or 1 and -1. For two others, name the "
                "positive one with --pos-label. For more classes, use --pred or several --score."
            )
            raise BadRow(reason, column, cell)
        label = str(label) if is_text else label
        # Either could be the wrong one, and skipping the right one would look plausible.
        if self._negative not in (None, label):
            reason = (
                f"that is a third label, beside {shown(positive)} (positive) and "
                f"{shown(self._negative)}. Correct or remove the wrong one, or check --pos-label. "
                "--neg-label names the right one. With --rest, all other labels are negative."
            )
            raise BadRow(reason, column, cell, skippable=False)
        self._negative = label
        return label if isinstance(label, str) == is_text else _OTHER_NUMBER

    def resume(self, accumulator: Any, origin: Origin | None) -> None:
        negative = accumulator._known().negative
        self._negative = None if negative == _OTHER_NUMBER else negative

    @property
    def has_to_guess(self) -> bool:
        """Whether it would take any first label but the positive one for the negative one."""
        is_told = self._takes_the_rest or self._given_negative is not None
        is_known = self._negative not in (None, f"not {self.positive}")
        return self._is_declared and not (is_told or is_known)


class MultilabelRule(BinaryRule):
    """A multilabel task's rule: two labels for all columns, which become 1 and 0."""

    def read(self, cell: object, column: str) -> Label:
        return int(super().read(cell, column) == self.positive)

    def resume(self, accumulator: Any, origin: Origin | None) -> None:
        """Learns nothing, since a state does not know how its negative label was spelled."""


class DeclaredClassRule(LabelRule):
    """The rule for a score per class. A label names a class exactly, or else just one loosely."""

    def __init__(self, classes: Sequence[Label]) -> None:
        super().__init__(keep_na=True)
        self._classes = {parse_label(str(name), keeps_codes=True): name for name in classes}
        self._loose: dict[str, list[Label]] = {}
        for name in classes:
            self._loose.setdefault(_loose_label(name), []).append(name)

    def read(self, cell: object, column: str) -> Label:
        if (label := self.parse(cell, column)) in self._classes:
            return self._classes[label]
        if len(alike := self._loose.get(_loose_label(label), [])) == 1:
            return alike[0]
        reason = (
            f"it is none of the classes {listed(list(self._classes.values()))}. Correct it, or "
            "name each --score column's class with --class."
        )
        raise BadRow(reason, column, cell)


def _loose_label(label: Label) -> str:
    number = parse_label(str(label))
    return loosely(number) if isinstance(number, str) else str(number)


class FoundClassRule(LabelRule):
    """The rule for predicted labels, whose classes are found in the rows.

    The classes are numbers until one is text. Then all are text, the earlier ones too. As text,
    1 is `true` if any cell has that word, and 0 is `false` likewise. So no order of the rows or
    shards changes a name.
    """

    def __init__(self, keep_na: bool) -> None:
        super().__init__(keep_na)
        self._are_text = False
        self._applied: dict[str, str] = {}  # The accumulator's classes have these spellings.

    def preview(self, labels: Iterable[Label]) -> None:
        self._are_text = self._are_text or any(isinstance(label, str) for label in labels)

    def read(self, cell: object, column: str) -> Label:
        label = self.parse(cell, column)
        if isinstance(label, int):
            self._learn(str(cell).strip().casefold())
            return label
        if not self._are_text:
            reason = "it looks like a score, not a class. For scores, use --score."
            raise BadRow(reason, column, cell)
        return normalised(str(cell))

    def _learn(self, name: Any) -> Any:
        """Notes a spelling of 1 or 0. It gives the name back, and so can serve as a renaming."""
        if name in _TRUTHS:
            self.spellings.setdefault(str(_TRUTHS[name]), name)
        return name

    def _as_text(self, label: Any) -> Any:
        number = _TRUTHS.get(label, label)
        return None if label is None else self.spellings.get(str(number), str(label))

    def settled(self, labels: Sequence[Any]) -> Sequence[Any]:
        return list(map(self._as_text, labels)) if self._are_text else labels

    def prepare(self, accumulator: Any) -> None:
        least = accumulator._known().least_class
        is_outdated = type(least) is int or (least is not None and self._applied != self.spellings)
        if self._are_text and is_outdated:
            accumulator._rename_classes(self._as_text)
        self._applied = dict(self.spellings)

    def resume(self, accumulator: Any, origin: Origin | None) -> None:
        least = accumulator._known().least_class
        self._are_text = isinstance(least, str)
        default = accumulator._codec.settings.get("default_label")
        if default in (*_TRUTHS, "0", "1"):  # A setting cannot be renamed.
            self.spellings[str(parse_label(default))] = default
        if origin is None:
            return
        if _lost_codes(accumulator, origin):
            self._keeps_codes, self.spellings[_NO_CODES] = False, ""
        self.spellings, self._applied = {**origin.spellings, **self.spellings}, {**origin.spellings}
        if isinstance(least, str) and not origin.spellings:
            accumulator._rename_classes(self._learn)


def _lost_codes(accumulator: Any, origin: Origin) -> bool:
    """Whether a state may have read codes such as 01 as numbers, as any without columns may."""
    has_numbers = type(accumulator._known().least_class) is int
    return _NO_CODES in origin.spellings or (has_numbers and not origin.columns)


def spell_alike(states: Iterable[tuple[Any, Origin]]) -> dict[str, str]:
    """Renames the classes that states have found, as if all their rows had been read together."""
    rule, names = FoundClassRule(keep_na=True), set[str]()

    def noted(name: str) -> Any:
        names.add(name)
        return rule._learn(name)

    found = [
        (part, origin)
        for part, origin in states
        if part._known().least_class is not None
        and part._codec.task.settings["ignore_label"] is None
    ]
    for part, origin in found:
        for word in origin.spellings.values():
            rule._learn(word)
        if isinstance(part._known().least_class, str):
            part._rename_classes(noted)
    if not names:  # Every class is a number, and stays one.
        are_lost = any(_lost_codes(*state) for state in found)
        return rule.spellings | ({_NO_CODES: ""} if are_lost else {})
    # Where one state has the code 01, another that read it as the number 1 gets the code back.
    codes = {
        name.lstrip("0") or "0": name for name in sorted(names) if _ZERO_PADDED.fullmatch(name)
    }
    codes = {number: code for number, code in codes.items() if number not in names}
    for part, origin in found:
        own = codes if _lost_codes(part, origin) else {}
        part._rename_classes(lambda name, own=own: own.get(str(name)) or rule._as_text(name))
    return rule.spellings
