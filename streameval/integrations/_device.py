"""Keeps a training step's rows on their device, so that the step never waits for it."""

import copy
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any, Generic, NamedTuple

import numpy as np
import torch

from streameval._accumulators.base import Accumulator, require_accumulator
from streameval._accumulators.multiclass import MulticlassCountsTask
from streameval._core.constants import LEAST_PROBABILITY, MOST_PROBABILITY
from streameval._inputs.column import shown
from streameval._inputs.settings import read_count, read_flag
from streameval._metrics.within_rows import ReducedScores
from streameval._reports.layout import Report
from streameval._state.counts import float32_ceiling, is_no_probability
from streameval._wrappers.rolling import LastRows

_STATE_KEY = "streameval"
# Each value counts as at least this many bytes, so that many tiny steps reach the limit too.
_ITEM_BYTES = 128


class _Step(NamedTuple):
    """The arguments of one `update`, which wait on their device."""

    number: int
    y: Any
    score: Any
    keywords: dict[str, Any]


class _Outcomes(NamedTuple):
    """What a binary task's counts need of each score, as an index into `_STAND_INS`."""

    codes: torch.Tensor


# The counts depend only on whether a score reaches the threshold, lies outside [0, 1], or is
# invalid. So the device sends a code, and the host feeds a score that is alike in those respects.
_STAND_INS = np.array(
    [LEAST_PROBABILITY, MOST_PROBABILITY, -sys.float_info.max, sys.float_info.max, np.nan]
)


class DeviceMetrics(torch.nn.Module, Generic[Report]):
    """An accumulator as a module, whose `update` never waits for the device.

    It keeps detached copies of each step's tensors on their device, reduced first under
    `ranking=False`. They go to the host at a read, or once enough of them wait. Results equal the
    template's. Rows that are on the host already are counted at once.

    A bad value is found only on the host. That step's rows are then dropped, the other steps
    count, and the call that found it raises an error that names the step.

    Args:
        template: Any accumulator or wrapper that has `update`. Its own rows are not used.
        max_waiting_bytes: How much may wait before an `update` moves it all to the host.
        persistent: Whether this rank's rows are saved in the `state_dict()` of a model that holds
            it, and loaded from there. Otherwise loading passes over any saved rows.

    Raises:
        TypeError: The template is no accumulator, or is a `LabelJoin`, or `persistent` is no bool.

    Cost:
        A copy or a few reductions on the device for each step, and one wait for each move.

    Examples:
        >>> import torch, streameval as se
        >>> metrics = DeviceMetrics(se.MulticlassMetrics(3, logits=True, ranking=False))
        >>> metrics.update(torch.tensor([0, 2]), torch.tensor([[2.0, 0, -1], [0, 3, 1]]))
        >>> metrics.compute().accuracy
        0.5
    """

    _persistent = False  # A pickle from an earlier release lacks this attribute.

    def __init__(
        self,
        template: Accumulator[Report],
        *,
        max_waiting_bytes: int = 1 << 26,
        persistent: bool = False,
    ) -> None:
        super().__init__()
        require_accumulator("template", template)
        if not hasattr(template, "update"):
            raise TypeError("template is a LabelJoin, which has no update. Pass what it feeds.")
        self._accumulator: Any = template.empty()
        self._max_waiting_bytes = read_count("max_waiting_bytes", max_waiting_bytes, fewest=0)
        self._persistent = read_flag("persistent", persistent)
        self.reset()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def update(self, y: Any, score: Any, *, sample_weight: Any = None, **columns: Any) -> None:
        """Adds one step's rows, given as the template's `update` takes them.

        Raises:
            TypeError: A keyword has no use, or this call moves a step with a bad value.
            ValueError: This call moves a step with a bad value.
        """
        codec = self._accumulator._codec
        codec.require_keywords(columns)
        if "time" in codec.keywords and columns.get("time") is None:
            columns["time"] = time.time()
        given = {"sample_weight": sample_weight, **columns}
        if not (self._waiting or any(map(_is_on_a_device, (score, y, *given.values())))):
            # Rows on the host are counted at once. A bad step goes on to wait, so that its error
            # is raised at the same call as it would be on a device.
            with suppress(TypeError, ValueError):
                self._accumulator.update(y, score, **given)
                self._steps += 1
                return
        # A rolling window keeps a binary task's scores, even under `ranking=False`.
        reduced = _reduced(codec.task, y, score, keeps_scores=isinstance(codec, LastRows))
        keywords = {k: _copied(v) for k, v in given.items()}
        step = _Step(self._steps, _copied(y), reduced or _copied(score), keywords)
        self._waiting.append(step)
        self._steps += 1
        self._waiting_bytes += sum(map(_size_of, (step.y, step.score, *keywords.values())))
        if self._waiting_bytes > self._max_waiting_bytes:
            self._flush_and_check()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def compute(self) -> Report:
        """The template's report of every step since the last `reset`. It waits for the device.

        Raises:
            TypeError: A step had a value of the wrong kind.
            ValueError: A step had a bad value. The next call gives the report without that step.
        """
        report: Report = self._flush_and_check().compute()
        return report

    def reset(self) -> None:
        """Forgets every step, and starts to number them from 0 again."""
        self._accumulator.reset()
        self._waiting: deque[_Step] = deque()
        self._errors: list[tuple[int, Exception]] = []
        self._steps = self._waiting_bytes = 0

    def extra_repr(self) -> str:
        return repr(self._accumulator)

    def _flush(self) -> Any:
        """Feeds the waiting steps to the accumulator on the host, and notes those it refuses."""
        while self._waiting:
            number, y, score, keywords = self._waiting[0]
            # The copy is outside the `try`, so that its failure is not taken for a bad value.
            y, score = _on_host(y), _on_host(score)
            try:
                self._accumulator.update(y, score, **{k: _on_host(v) for k, v in keywords.items()})
            except (TypeError, ValueError) as error:
                self._errors.append((number, error))
            self._waiting.popleft()
        self._waiting_bytes = 0
        return self._accumulator

    def _flush_and_check(self) -> Any:
        """As `_flush`, but raises if any step has been dropped since the last time."""
        accumulator, errors = self._flush(), self._errors
        if not errors:
            return accumulator
        self._errors = []
        (first, error), later = errors[0], [number for number, _ in errors[1:]]
        others = f" So were the steps {shown(later)}." if later else ""
        kind = ValueError if isinstance(error, ValueError) else TypeError
        message = f"in step {first}, counting from 0: {error} That step's rows were dropped."
        raise kind(message + others) from error

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """Saves a tensor, since much code expects a `state_dict` to hold nothing else."""
        if self._persistent:
            saved = bytearray(self._flush().to_bytes())
            destination[prefix + _STATE_KEY] = torch.frombuffer(saved, dtype=torch.uint8)

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *_: Any) -> None:
        """Never reports the rows as missing or unexpected, so any checkpoint loads as `strict`."""
        if self._persistent and (saved := state_dict.get(prefix + _STATE_KEY)) is not None:
            loaded = self._accumulator.empty()
            loaded.load_state_dict({_STATE_KEY: saved.cpu().numpy().tobytes()})
            self.reset()
            self._accumulator = loaded


def _reduced(task: Any, y: Any, score: Any, keeps_scores: bool) -> Any:
    """What the counts need of the scores, or None if the host needs them whole."""
    is_floats = isinstance(score, torch.Tensor) and score.is_floating_point() and score.numel()
    if not is_floats or task.settings.get("ranking", True):
        return None
    score = score.detach()
    if isinstance(task, MulticlassCountsTask):
        return _reduced_rows(task, y, score)
    if keeps_scores:
        return None
    threshold = task.threshold
    if score.dtype != torch.float64:
        score, threshold = score.float(), float(float32_ceiling(threshold))
    codes = (score >= threshold).byte() + 2 * is_no_probability(score).byte()
    return _Outcomes(codes.masked_fill(~score.isfinite(), len(_STAND_INS) - 1))


def _reduced_rows(task: Any, y: Any, score: torch.Tensor) -> ReducedScores | None:
    """Does the work of `reduce_scores` and `classes_ahead` on the device, or else gives None."""
    labels, _, axis = task.class_axis
    axis = -1 if score.ndim == 1 else axis
    if not -score.ndim <= axis < score.ndim or score.shape[axis] != len(labels):
        return None
    score, ahead = score.movedim(axis, -1), None
    if task.top_k:
        # Only numbered classes tell their column without a look-up.
        is_numbers = isinstance(y, torch.Tensor) and not y.is_floating_point()
        if not (isinstance(labels, range) and is_numbers and y.shape == score.shape[:-1]):
            return None
        truth = y.to(score.device, non_blocking=True).long().clamp(0, len(labels) - 1)[..., None]
        true_score = score.gather(-1, truth)
        is_earlier = torch.arange(len(labels), device=score.device) < truth
        ahead = ((score > true_score) | ((score == true_score) & is_earlier)).sum(-1)
    best, lowest = score.amax(-1), score.amin(-1)
    lowest = lowest.clamp(min=-1) if task.logits else lowest  # A masked logit is valid.
    # One score of each row is enough to show whether the row is invalid or off the scale.
    extreme = torch.where(best.isfinite() & (lowest < LEAST_PROBABILITY), lowest, best)
    return ReducedScores(score.argmax(-1), extreme, ahead)


def _copied(value: Any) -> Any:
    """A deep copy, since the caller may reuse its buffers before the step is moved."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    if type(value) in (list, tuple):
        return list(map(_copied, value))
    return copy.deepcopy(value)


def _is_on_a_device(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return not value.is_cpu
    items = value.values() if type(value) is dict else value if type(value) in (list, tuple) else ()
    return any(map(_is_on_a_device, items))


def _size_of(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_size_of, value))
    return _ITEM_BYTES + int(getattr(value, "nbytes", 0))


def _on_host(value: Any) -> Any:
    if isinstance(value, _Outcomes):
        return _STAND_INS[value.codes.cpu().numpy()]
    if isinstance(value, ReducedScores):
        return ReducedScores(*map(_on_host, value))
    return value.cpu() if isinstance(value, torch.Tensor) else value
