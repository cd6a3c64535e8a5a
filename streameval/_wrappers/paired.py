"""The wrapper that follows two models on the same rows."""

import copy
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Checked, Keywords, Rename
from streameval._accumulators.base import Accumulator
from streameval._accumulators.binary import BinaryTask
from streameval._accumulators.multilabel import MultilabelTask
from streameval._inputs.batch import Batch
from streameval._inputs.class_index import ClassIndex
from streameval._inputs.labels import KnownLabels
from streameval._reports.layout import Report
from streameval._reports.paired import PairedReport
from streameval._saving.fields import (
    Arrays,
    Encoded,
    decode_parts,
    encode_parts,
    require,
    same_encoding,
)
from streameval._saving.joint import (
    decode_joint_counts,
    decode_joint_scores,
    encode_joint_counts,
    encode_joint_scores,
    require_matrix_of,
)
from streameval._state.joint import JointCounts, JointScores, JointSorter, OutcomeSorter
from streameval._state.lazy import Discarded, Lazy
from streameval._wrappers.wrapper import PAIR, Wrapper


class PairedState(NamedTuple):
    model: Any
    baseline: Any
    outcomes: Lazy[JointCounts]
    scores: Lazy[JointScores]  # They are kept only for a binary task's ranking.

    @property
    def rows(self) -> int:
        return int(self.model.rows)


class TwoModels(Wrapper[PairedState]):
    """In a batch, `outputs` are the model's and `baseline` the other model's."""

    name, level = "Paired", PAIR

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        task = self.task
        self.keywords = ("baseline",)
        # The same checks serve both models, but an error must name the right argument.
        self.baseline_task = self._baseline = copy.copy(task)
        self._baseline.output_name = "baseline"
        self._classes: ClassIndex = task.classes
        self._max_bins = task.settings.get("max_bins")
        self._pairs_scores = isinstance(task, BinaryTask) and task.ranking
        outcomes = JointCounts.of([np.empty(0, np.uint8)] * 3, None, None)
        scores = Lazy.of(JointSorter(self._max_bins), JointScores())
        self._empty = PairedState(
            task.empty(),
            task.empty(),
            Lazy.of(OutcomeSorter(), outcomes),
            scores if self._pairs_scores else Discarded(),
        )

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        batch, known, rows = self.inner.check(y, output, weight, columns, known)
        other, known, _ = self._baseline.check(y, columns["baseline"], weight, columns, known)
        return Checked(batch._replace(baseline=other.outputs), known, rows)

    def empty(self) -> PairedState:
        return self._empty

    def add(self, state: PairedState, batch: Batch) -> PairedState:
        task, own = self.task, batch._replace(baseline=None)
        other = own._replace(outputs=batch.baseline)
        (truth, predicted), (_, also_predicted) = task.class_keys(own), task.class_keys(other)
        outcomes = JointCounts.of([truth, predicted, also_predicted], batch.weights, None)
        scores = state.scores
        return PairedState(
            task.add(state.model, own),
            task.add(state.baseline, other),
            state.outcomes.plus(outcomes),
            scores.plus(JointScores.of(batch)) if self._pairs_scores else scores,
        )

    def merge_filled(self, states: Sequence[PairedState]) -> PairedState:
        models, baselines, *joints = zip(*states, strict=True)
        outcomes, scores = (first.merged(others) for first, *others in joints)
        return PairedState(self.inner.merge(models), self.inner.merge(baselines), outcomes, scores)

    def report(self, state: PairedState) -> PairedReport[Any]:
        model, baseline = self.inner.report(state.model), self._baseline.report(state.baseline)
        outcomes = partial(_listed_outcomes, state.outcomes, self._classes)
        return PairedReport(model, baseline, outcomes, state.scores, rows=state.outcomes)

    def parts(self, state: PairedState) -> Iterable[Any]:
        return state.model, state.baseline

    def renamed(self, state: PairedState, rename: Rename) -> PairedState:
        if not state.rows:
            return state
        joint = _keyed(_listed_outcomes(state.outcomes, self._classes), self._classes)
        outcomes = joint._replace(keys=list(map(rename, joint.keys)))
        model, baseline = (self.inner.renamed(part, rename) for part in self.parts(state))
        return PairedState(model, baseline, Lazy.of(state.outcomes.sorter, outcomes), state.scores)

    def judged_by(self, states: Iterable[PairedState]) -> Self:
        """Each model's scores are judged apart, since one may be logits and the other not."""
        twin, held = copy.copy(self), list(states)
        twin.inner = self.inner.judged_by(state.model for state in held)
        twin._baseline = self._baseline.judged_by(state.baseline for state in held)
        return twin

    def warning_about(self, states: Iterable[PairedState]) -> str | None:
        held = list(states)
        theirs = self.inner.warning_about(state.baseline for state in held)
        own = self.inner.warning_about(state.model for state in held)
        return own or (theirs and f"in baseline, {theirs}")

    def compact(self, state: PairedState, is_part: bool = False) -> None:
        for part in self.parts(state):
            self.inner.compact(part, is_part)
        state.outcomes.compact(is_part)
        state.scores.compact(is_part)

    def nbytes(self, state: PairedState) -> int:
        own = state.outcomes.nbytes + state.scores.nbytes
        return own + sum(map(self.inner.nbytes, self.parts(state)))

    def share_of_limits(self, state: PairedState) -> float:
        return max(map(self.inner.share_of_limits, self.parts(state)))

    def same(self, state: PairedState, other: PairedState) -> bool:
        return all(map(self.inner.same, self.parts(state), self.parts(other))) and all(
            map(same_encoding, self._encode_joint(state), self._encode_joint(other))
        )

    def _encode_joint(self, state: PairedState) -> list[Encoded]:
        counts = encode_joint_counts(_listed_outcomes(state.outcomes, self._classes))
        return [counts, *(encode_joint_scores(state.scores.value()) if self._pairs_scores else ())]

    def encode(self, state: PairedState, known: KnownLabels) -> Encoded:
        models = [self.inner.encode(part, known) for part in self.parts(state)]
        parts, arrays = encode_parts([*models, *self._encode_joint(state)])
        return {"parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[PairedState, KnownLabels]:
        saved = decode_parts(fields.get("parts"), arrays, 5 if self._pairs_scores else 3)
        models, known = self._decode_parts(saved[:2])
        rows, matrices = models[0].rows, [self.inner.report(own)._named_cells for own in models]
        require(rows == models[1].rows, "its two models differ in their rows")
        classes = self._classes
        listed = classes.listed({name for matrix in matrices for name in matrix.names})
        counts = decode_joint_counts(saved[2][1], rows, range(len(listed) + 1))._replace(
            keys=listed
        )
        for matrix, predicted in zip(matrices, counts.columns[1:], strict=True):
            require_matrix_of(matrix.among(counts, predicted), matrix.cells, rows)
        if not rows:
            return self.empty(), known
        scores = self._empty.scores
        if self._pairs_scores:
            tables = [model.histogram.table() for model in models]
            scores = Lazy.of(
                scores.sorter, decode_joint_scores(saved[3:], rows, tables, self._max_bins)
            )
        outcomes = Lazy.of(self._empty.outcomes.sorter, _keyed(counts, classes))
        return PairedState(models[0], models[1], outcomes, scores), known


def _listed_outcomes(outcomes: Lazy[JointCounts], classes: ClassIndex) -> JointCounts:
    """The outcomes with the classes numbered as a report lists them. `keys` is that list."""
    keys, codes = (held := outcomes.value()).keys, held.columns
    present = [keys[code] for code in np.unique(codes).tolist()]
    numbers, listed = classes.numbers(keys, present), classes.listed(present)
    # A predicted `ignore_label` has the number after the listed classes.
    joint = JointCounts.summed(range(len(listed) + 1), [numbers[c] for c in codes], *held[4:])
    return joint._replace(keys=listed)


def _keyed(listed: JointCounts, classes: ClassIndex) -> JointCounts:
    """The reverse of `_listed_outcomes`. Only the classes in use are looked at."""
    used, codes = np.unique(np.concatenate(listed.columns), return_inverse=True)
    keys = classes.keys_at(used, listed.keys)
    return JointCounts.summed(keys, list(codes.reshape(3, -1)), *listed[4:])


class Paired(Accumulator[PairedReport[Report]], runs=TwoModels):
    """Two models on the same rows: each one's metrics, and whether they differ beyond chance.

    Args:
        template: A `BinaryMetrics`, a `ConfusionMatrix` or a `MulticlassMetrics`, whose settings
            serve both models. Its own rows are not used.

    Raises:
        TypeError: The template is anything else.

    Cost:
        The template's memory for each model. A binary task's ranking also keeps each distinct pair
        of scores in 8 to 24 bytes, or with `max_bins` at most that many pairs.

    Examples:
        >>> import streameval as se
        >>> paired = se.Paired(se.BinaryMetrics())
        >>> paired.update([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.9], baseline=[0.1, 0.6, 0.4, 0.9])
        >>> report = paired.compute()
        >>> report.model.roc_auc, report.baseline.roc_auc, report.difference("roc_auc").value
        (1.0, 0.75, 0.25)
    """

    def __init__(self, template: Accumulator[Report]) -> None:
        inner: Aggregator[Any] = TwoModels.inner_of(template)
        if isinstance(inner, MultilabelTask):
            raise TypeError(
                "template is a MultilabelMetrics, which Paired cannot compare. Give each label a "
                "Paired(BinaryMetrics()), or slice one by the label's name."
            )
        if not inner.task.takes_labels:
            raise TypeError(
                "template is a ScoreDistribution, but Paired needs labels to tell which model is "
                "ahead. Give each model a ScoreDistribution of its own."
            )
        super().__init__(TwoModels({"template": inner}))

    def update(self, y: Any, score: Any, *, baseline: Any, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: True labels, as the template takes them.
            score: The model's scores or predicted labels, as the template takes them.
            baseline: The other model's, for the same rows.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, label, score or weight is invalid. No row is then added.

        Cost:
            About thrice that of the template's `update`. Batches are much quicker than events.

        Examples:
            >>> import streameval as se
            >>> paired = se.Paired(se.ConfusionMatrix())
            >>> paired.update(["cat", "dog"], ["cat", "dog"], baseline=["cat", "cat"])
            >>> paired.compute().difference("accuracy").value
            0.5
        """
        self._update(y, score, sample_weight, {"baseline": baseline})
