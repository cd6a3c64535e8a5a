"""Finds the samples that Lightning repeats, so that each row is counted once.

A `DistributedSampler` pads the data set until all ranks have equally many samples, and a
`CombinedLoader` starts its shorter loaders again while the longest still runs.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence, Sized
from contextlib import suppress
from typing import Any, TypeAlias

from lightning.fabric.utilities.data import has_iterable_dataset, sized_len
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import BatchSampler, DistributedSampler

# A `Repeat` says what a batch repeats:
# - None: nothing, and neither does any other batch of this epoch.
# - 0: nothing, though another batch may.
# - 1: the whole batch.
# - A larger number: the batch has that many samples, and repeats only the last.
# - Text: it cannot be known, for the reason that the text gives.
Repeat: TypeAlias = int | str | None
# Where loaders share a batch, each of its tensors is listed with the `Repeat` of its own loader.
TensorRepeats: TypeAlias = Sequence[tuple[Any, Repeat]]

_HIDDEN_PADDING = (
    "the sampler repeats a sample to even out the ranks, and a custom batch sampler or "
    "in_order=False hides which. Pass use_distributed_sampler=False to the Trainer, and build the "
    "loader on an EvalSampler, or for training on DistributedSampler(dataset, drop_last=True)."
)
_HIDDEN_CYCLE = (
    "Lightning starts this loader again while a longer one runs, and its length is not known. "
    'Pass the loaders as CombinedLoader(loaders, "max_size"), or with "min_size".'
)
_HIDDEN_LOADER = (
    "Lightning repeats rows of one of the loaders, and y is no tensor of their batch. Call update "
    "once for each loader, with y just as that loader gave it."
)
_HIDDEN_BATCH = (
    "a step that takes dataloader_iter hides which batch its rows are from. Let it take the batch."
)


def find_repeats(
    combined: Any, step: Callable[..., Any], batch: Any, loader: int, number: int, first: int
) -> tuple[Repeat, TensorRepeats]:
    """What a batch repeats: as a whole, and tensor by tensor if several loaders share it.

    Args:
        combined: The running loop's `CombinedLoader`.
        step: The module's method that will get the batch.
        batch: The batch.
        loader: The index of the batch's loader, if the loaders run one after another.
        number: The batch's `batch_idx`.
        first: The `batch_idx` at which the loaders were started.
    """
    loaders, tensors = combined.flattened, []
    # No public attribute says how the loaders are combined.
    if len(loaders) == 1 or combined._mode == "sequential":
        repeat = _padding(loaders[loader], number, first)
    else:
        repeats = [_cycling_or_padding(combined, each, number, first) for each in loaders]
        repeat = None if set(repeats) == {None} else _HIDDEN_LOADER
        with suppress(ValueError):  # A hook of the module may have reshaped the batch.
            parts = zip(combined._spec.flatten_up_to(batch), repeats, strict=True)
            tensors = [(tensor, found) for part, found in parts for tensor in flattened(part)]
    needs_batch = repeat is not None or len(loaders) > 1
    if needs_batch and "dataloader_iter" in inspect.signature(step).parameters:
        return _HIDDEN_BATCH, []
    return repeat, tensors


def without_repeat(
    repeat: Repeat, y: Any, score: Any, keywords: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]] | None:
    """The arguments of `update` without the repeated sample, or None if nothing else is left."""
    if isinstance(repeat, str):
        raise ValueError(f"cannot count each row once: {repeat}")
    if not repeat:
        return y, score, keywords
    if repeat == 1:
        return None
    if (rows := _length(y)) != repeat:
        raise ValueError(
            f"y has {rows} entries along its first axis, but the batch has {repeat} samples, "
            "and the sampler has repeated the last. Pass y and score without flattening "
            "or masking them, and drop rows with ignore_label."
        )
    return _without_last(y, repeat), _without_last(score, repeat), _without_last(keywords, repeat)


def flattened(nested: Any) -> list[Any]:
    """The leaves of nested lists and dictionaries, in Lightning's own order."""
    return CombinedLoader(nested).flattened


def _length(value: Any) -> int | None:
    is_scalar = isinstance(value, str) or getattr(value, "ndim", None) == 0
    return len(value) if isinstance(value, Sized) and not is_scalar else None


def _without_last(value: Any, size: int) -> Any:
    """Cuts a column of that size. Any other value stands for all rows, and is kept."""
    if isinstance(value, Mapping):
        return {name: _without_last(column, size) for name, column in value.items()}
    return value[:-1] if _length(value) == size else value


def _cycling_or_padding(combined: CombinedLoader, loader: Any, number: int, first: int) -> Repeat:
    """What one of several loaders that share each batch repeats in the batch of that number."""
    repeat, length = _padding(loader, number, first), sized_len(loader)
    if combined._mode != "max_size_cycle" or (length or 0) >= (sized_len(combined) or math.inf):
        return repeat
    if length is None or has_iterable_dataset(loader):  # A stream's length is only an estimate.
        return _HIDDEN_CYCLE
    return 1 if number >= length else repeat or 0


def _padding(loader: Any, number: int, first: int) -> Repeat:
    """What the loader's sampler repeats in the batch of that number.

    A `DistributedSampler` deals the samples out in turn and then starts over, until all ranks have
    as many. So at most the very last sample of a rank is a repeat.
    """
    batches: Any = getattr(loader, "batch_sampler", None)
    if batches is None:
        batches = getattr(loader, "sampler", None)
    # A custom batch sampler may keep its sampler under any name.
    candidates = (batches, *getattr(batches, "__dict__", {}).values())
    sampler: Any = next((one for one in candidates if isinstance(one, DistributedSampler)), None)
    if not hasattr(sampler, "total_size") or sampler.total_size <= len(sampler.dataset):
        return None
    is_plain = sampler is batches or type(batches).__iter__ is BatchSampler.__iter__
    if not (is_plain and getattr(loader, "in_order", True)):
        return _HIDDEN_PADDING
    if len(sampler) <= len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas)):
        return 0  # This rank has enough samples of its own.
    # On a resume, Lightning numbers the batches on, but starts a loader without a state again.
    done = number if hasattr(loader, "load_state_dict") else number - first
    full_size = 1 if sampler is batches else batches.batch_size
    left = len(sampler) - done * full_size
    return int(left) if 0 < left <= full_size else 0
