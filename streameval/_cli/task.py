"""What the options say about the columns, and the accumulator that they ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from streameval._accumulators.binary import BinaryMetrics
from streameval._accumulators.confusion import ConfusionMatrix
from streameval._accumulators.multiclass import MulticlassMetrics
from streameval._cli.read.labels import (
    DeclaredClasses,
    FoundClasses,
    LabelRule,
    TwoLabels,
    parse_label,
)
from streameval._inputs.labels import Label
from streameval._monitoring.sliced import Sliced


@dataclass(frozen=True)
class Task:
    """The fields are the options of the same names."""

    label: str
    score: Sequence[str]
    pred: str | None
    classes: Sequence[str]
    weight: str | None
    by: str | None
    pos_label: str | None
    threshold: float | None
    logits: bool
    max_bins: int | None
    max_slices: int
    keep_na: bool

    def __post_init__(self) -> None:
        given = {
            "--pos-label": self.pos_label is not None,
            "--threshold": self.threshold is not None,
            "--class": bool(self.classes),
            "--score": bool(self.score),
            "--logits": self.logits,
            "--max-bins": self.max_bins is not None,
        }
        meaningless, reason = ["--class"], "one --score"
        if self.pred is not None:
            meaningless, reason = list(given), "--pred"
        elif self.is_multiclass:
            meaningless, reason = ["--pos-label", "--threshold"], "several --score columns"
        for option in filter(given.get, meaningless):
            raise click.UsageError(f"{option} has no meaning with {reason}. Leave it out.")
        if self.classes and len(self.classes) != len(self.score):
            raise click.UsageError("Give one --class for each --score, in the same order.")
        if len(set(self.outputs) | {self.label}) <= len(self.outputs):
            raise click.UsageError("--label, --score and --pred must name different columns.")

    @property
    def is_multiclass(self) -> bool:
        return len(self.score) > 1

    @property
    def scores(self) -> Sequence[str]:
        return () if self.pred is not None else self.score or ("score",)

    @property
    def outputs(self) -> Sequence[str]:
        return self.scores if self.pred is None else (self.pred,)

    @property
    def columns(self) -> list[str]:
        named = (self.label, *self.outputs, self.weight, self.by)
        return [name for name in dict.fromkeys(named) if name is not None]

    @property
    def allows_masks(self) -> bool:
        return self.is_multiclass and self.logits

    def _class_names(self) -> Sequence[Label]:
        given = self.classes or self.score
        labels = list(map(parse_label, given))
        return labels if all(isinstance(label, int) for label in labels) else given

    def _positive(self) -> Label | None:
        return None if self.pos_label is None else parse_label(self.pos_label)

    def accumulator(self) -> Any:
        ranking: dict[str, Any] = {"logits": self.logits, "max_bins": self.max_bins}
        metrics: Any
        if self.pred is not None:
            metrics = ConfusionMatrix()
        elif self.is_multiclass:
            metrics = MulticlassMetrics(self._class_names(), **ranking)
        else:
            metrics = BinaryMetrics(threshold=self.threshold, pos_label=self._positive(), **ranking)
        return metrics if self.by is None else Sliced(metrics, self.max_slices)

    def example(self) -> Any:
        """An accumulator whose report has every kind of key."""
        accumulator = self.accumulator()
        if self.pred is not None:
            accumulator.update(0, 0, **({} if self.by is None else {"key": ""}))
        return accumulator

    def label_rule(self) -> LabelRule:
        if self.pred is not None:
            return FoundClasses(self.keep_na)
        if self.is_multiclass:
            return DeclaredClasses(self._class_names())
        return TwoLabels(self._positive(), self.keep_na)
