"""What the options say about the columns, and the accumulator that they ask for."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import PurePath
from typing import Any

from streameval._accumulators.binary import BinaryMetrics
from streameval._accumulators.confusion import ConfusionMatrix
from streameval._accumulators.distribution import ScoreDistribution
from streameval._accumulators.multiclass import MulticlassMetrics
from streameval._accumulators.multilabel import MultilabelMetrics
from streameval._files.problems import BadRow, InputError
from streameval._files.read.labels import (
    BinaryRule,
    DeclaredClassRule,
    FoundClassRule,
    LabelRule,
    MultilabelRule,
    parse_label,
)
from streameval._inputs.labels import Label
from streameval._reports.layout import format_name
from streameval._review.notes import Source
from streameval._wrappers.grouped import Grouped
from streameval._wrappers.paired import Paired
from streameval._wrappers.sliced import Sliced


@dataclasses.dataclass(frozen=True)
class TaskOptions:
    """The options that describe the rows and the metrics. Each field is the option of its name."""

    labels: Sequence[str]
    score: Sequence[str]
    pred: str | None
    baseline: Sequence[str]
    classes: Sequence[str]
    weight: str | None
    by: Sequence[str]
    id: Sequence[str]
    label_id: Sequence[str]
    time: str | None
    time_unit: str | None
    time_format: str | None
    timezone: str | None
    pos_label: str | None
    neg_label: str | None
    rest: bool
    threshold: float | None
    logits: bool
    max_bins: int | None
    max_slices: int
    keep_na: bool
    group: str | None = None  # Only `report` has this option.
    # These columns of `by`, `time` and `weight` come with the labels. No option sets this.
    of_labels: Collection[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", tuple(dict.fromkeys(self.by)))
        self._refuse_meaningless_options()
        self._refuse_contradictions()

    def _refuse_meaningless_options(self) -> None:
        """An option that this kind of task would ignore is more likely a mistake."""
        has_classes = self.pred is not None or self.is_multiclass
        if self.group is not None and (self.is_multilabel or (self.baseline and has_classes)):
            reason = "several --label columns" if self.is_multilabel else "--baseline for classes"
            raise InputError(f"--group does not go with {reason}. Leave one out.")
        for_two_labels = {
            "--pos-label": self.pos_label is not None,
            "--neg-label": self.neg_label is not None,
            "--rest": self.rest,
            "--threshold": self.threshold is not None,
        }
        for_classes = {"--class": bool(self.classes)}
        for_scores = {
            "--score": bool(self.score),
            "--logits": self.logits,
            "--max-bins": self.max_bins is not None,
        }
        remedy = "Leave it out."
        if self.pred is not None:
            meaningless, reason = for_two_labels | for_classes | for_scores, "--pred"
        elif self.is_multilabel:
            meaningless = for_classes | {"--baseline": bool(self.baseline)}
            reason = "several --label columns"
        elif self.is_multiclass:
            meaningless, reason = for_two_labels, "a score for each class"
            if self.has_lists:
                remedy = f"Leave it out, or pick one score, as in --score '{self.outputs[0]}[1]'."
        else:
            meaningless, reason = for_classes, "one --score"
        for option, is_given in meaningless.items():
            if is_given:
                raise InputError(f"{option} has no meaning with {reason}. {remedy}")

    def _refuse_contradictions(self) -> None:
        if self.classes and not self.has_lists and len(self.classes) != len(self.score):
            raise InputError("Give one --class for each --score, in the same order.")
        if self.baseline and len(self.baseline) != len(self.outputs):
            raise InputError("Give one --baseline for each --score or --pred, in that order.")
        if len({*self.outputs, *self.labels}) < len(self.outputs) + len(self.labels):
            raise InputError("--label, --score and --pred must name different columns.")
        if self.label_id and len(self.label_id) != len(self.id):
            raise InputError("Give one --label-id for each --id, in the same order.")
        if self.rest and self.pos_label is None:
            raise InputError("--rest needs --pos-label, the class that stands against it.")
        if self.rest and self.neg_label is not None:
            raise InputError("--rest and --neg-label contradict each other. Leave one out.")
        if self.neg_label is not None and _label(self.neg_label) == _label(self.pos_label or "1"):
            raise InputError("--neg-label is the positive label too. Check --pos-label.")
        for option, value in (("--time-unit", self.time_unit), ("--time-format", self.time_format)):
            if value is not None and self.time is None:
                raise InputError(f"{option} needs --time, the column with the rows' times.")
        if self.time_unit is not None and self.time_format is not None:
            raise InputError("--time-unit and --time-format contradict each other. Leave one out.")

    @property
    def is_multilabel(self) -> bool:
        return len(self.labels) == len(self.score) > 1

    @property
    def has_lists(self) -> bool:
        """Whether one cell has the scores of all classes."""
        return self.pred is None and len(self.outputs) == 1 and len(self.classes) > 1

    @property
    def may_have_lists(self) -> bool:
        """Whether only the first cell can tell a single score from a list of them."""
        return self.pred is None and len(self.outputs) == 1 and not self.classes

    def with_classes(self, classes: Sequence[str]) -> "TaskOptions":
        """The task, given the classes that its first cell has scores for."""
        return dataclasses.replace(self, classes=classes) if len(classes) > 1 else self

    def without_labels(self) -> "TaskOptions":
        """The task of the model's scores alone."""
        return dataclasses.replace(self, labels=(), baseline=(), group=None)

    @property
    def is_multiclass(self) -> bool:
        return self.has_lists or (len(self.score) > 1 and not self.is_multilabel)

    @property
    def outputs(self) -> Sequence[str]:
        """The columns of the model's scores, or of its predicted labels."""
        return (self.score or ("score",)) if self.pred is None else (self.pred,)

    @property
    def context(self) -> list[str]:
        """The columns that may come with a prediction, or in `report` with its label."""
        return [name for name in (self.weight, *self.by, self.group, self.time) if name is not None]

    def columns(self, with_labels: bool = True, with_predictions: bool = True) -> list[str]:
        """The columns to read for whole rows, or for only their labels or their predictions."""
        # The readers expect the label to be first, and the score second.
        names = [*self.labels] if with_labels else []
        if with_predictions:
            context = (name for name in self.context if name not in self.of_labels)
            names += [*self.outputs, *self.baseline, *context, *self.id]
        if with_labels:
            names += [*self.of_labels, *(self.label_id or self.id)]
        return list(dict.fromkeys(names))

    def options(self) -> dict[str, str]:
        """The option that names each column."""
        names = ("weight", "by", "group", "time", "baseline", "id", "label_id")
        given = {f"--{name.replace('_', '-')}": getattr(self, name) for name in names}
        given |= {"--pred" if self.pred else "--score": self.outputs, "--label": self.labels}
        return {name: option for option, own in given.items() for name in as_list(own)}

    def default_label(self, text: str, rule: LabelRule) -> Label:
        """What `--default-label` stands for."""
        try:
            return rule.read(text, "--default-label")
        except BadRow as fault:
            raise InputError(str(fault).removeprefix(", column ")) from None

    def noted_columns(self) -> dict[str, list[str]]:
        """By option, the names that a saved state's rows depend on."""
        given = {name: getattr(self, name) for name in ("pred", "baseline", "by", "weight", "time")}
        given |= {"score": () if self.pred else self.outputs, "label": self.labels}
        given |= {"group": self.group} if self.group else {}
        if self.pred is None and not self.is_multiclass:
            given["pos-label"] = str(_label(self.pos_label or "1"))
        unused = () if self.labels else ("label", "pos-label")
        return {option: as_list(names) for option, names in given.items() if option not in unused}

    @property
    def uses_default_threshold(self) -> bool:
        """Whether rows are predicted positive from 0.5 up, which suits only probabilities."""
        has_threshold = self.pred is None and not self.is_multiclass
        return has_threshold and self.threshold is None and not self.logits

    @property
    def allows_masks(self) -> bool:
        """Whether a score can be -inf, which rules a class out."""
        return self.is_multiclass and self.logits

    def _class_names(self) -> Sequence[Label]:
        given = self.classes or self.score
        labels = list(map(parse_label, given))
        are_numbers = all(isinstance(label, int) for label in labels)
        return labels if are_numbers and len(set(labels)) == len(labels) else given

    def accumulator(self) -> Any:
        ranking: dict[str, Any] = {"logits": self.logits, "max_bins": self.max_bins}
        metrics: Any
        if self.pred is not None:
            metrics = ConfusionMatrix()
        elif not self.labels and self.is_multiclass:
            metrics = ScoreDistribution(classes=self._class_names(), **ranking)
        elif not self.labels:
            metrics = ScoreDistribution(threshold=self.threshold, **ranking)
        elif self.is_multilabel:
            metrics = MultilabelMetrics(self.labels, threshold=self.threshold, **ranking)
        elif self.is_multiclass:
            metrics = MulticlassMetrics(self._class_names(), **ranking)
        else:
            positive = _label(self.pos_label)
            metrics = BinaryMetrics(threshold=self.threshold, pos_label=positive, **ranking)
        metrics = Paired(metrics) if self.baseline else metrics
        metrics = Grouped(metrics) if self.group else metrics
        return Sliced(metrics, self.max_slices) if self.by else metrics

    def example(self) -> Any:
        """An accumulator whose report has every kind of key."""
        accumulator = self.accumulator()
        if self.pred is not None:
            accumulator.update(0, 0, **dict.fromkeys(accumulator._codec.keywords, 0))
        return accumulator

    def label_rule(self) -> LabelRule:
        if self.pred is not None:
            return FoundClassRule(self.keep_na)
        if self.is_multiclass:
            return DeclaredClassRule(self._class_names())
        rule = MultilabelRule if self.is_multilabel else BinaryRule
        return rule(_label(self.pos_label), _label(self.neg_label), self.rest, self.keep_na)


def _label(option: str | None) -> Label | None:
    return None if option is None else parse_label(option, keeps_codes=True)


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def source_of(paths: Sequence[str], task: TaskOptions | None = None) -> Source:
    """Describes the input for a page. Folders are left out, since a page gets passed on."""
    names = ["standard input" if path == "-" else PurePath(path).name or path for path in paths]
    files = ", ".join(map(format_name, names)) if len(names) <= 3 else f"{len(names):,} files"
    if task is None or len(task.outputs) > 1:
        return Source(files, task.by if task else ())
    against = f" against {format_name(task.baseline[0])}" if task.baseline else ""
    return Source(f"Column {format_name(task.outputs[0])}{against} of {files}", task.by)
