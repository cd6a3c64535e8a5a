"""Accumulators in a PyTorch loop: on the device, and across the ranks of `torch.distributed`."""

import pickle
from collections.abc import Iterator, Sized
from typing import Any, TypeVar, overload

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from streameval._accumulators.base import Accumulator, require_mergeable
from streameval._accumulators.loading import accumulator_of
from streameval._reports.layout import Report
from streameval.integrations._device import DeviceMetrics

__all__ = ["DeviceMetrics", "EvalSampler", "sync"]

_Synced = TypeVar("_Synced", bound=Accumulator[Any])


@overload
def sync(accumulator: _Synced, group: dist.ProcessGroup | None = None) -> _Synced: ...
@overload
def sync(
    accumulator: DeviceMetrics[Report], group: dist.ProcessGroup | None = None
) -> Accumulator[Report]: ...
def sync(accumulator: Any, group: dist.ProcessGroup | None = None) -> Any:
    """A new accumulator with every rank's rows. The local one does not change.

    Every rank of the group must call it, and all get the same result or all raise.

    Args:
        accumulator: Any accumulator that can merge, or a `DeviceMetrics` round one.
        group: The process group. By default it is the whole world.

    Returns:
        The merged accumulator, or without a process group a copy.

    Raises:
        TypeError: This rank's accumulator cannot merge.
        ValueError: The ranks' settings or labels differ, or another rank has no state to send.

    Cost:
        One all-gather of the states, and their merge.

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> sync(metrics).compute().n
        2
    """
    _, ranks = _place_in(group)
    if ranks == 1:
        return _mergeable(accumulator).copy()
    # A rank that fails must still take part, or the others would wait for it.
    failure: Exception | None = None
    try:
        message: bytes | str = _packed(_mergeable(accumulator))
    except Exception as error:
        failure, message = error, f"{type(error).__name__}: {error}"
    messages: list[Any] = [None] * ranks
    dist.all_gather_object(messages, message, group)
    if failure is not None:
        raise failure
    for rank, message in enumerate(messages):
        if isinstance(message, str):
            raise ValueError(f"cannot sync: rank {rank} has no state to send. {message}")
    # Every rank merges the same bytes in the same order, so even weights round alike.
    parts = [accumulator_of(pickle.loads(message)) for message in messages]
    try:
        total = parts[0].empty().merge(*parts)
    except (TypeError, ValueError) as error:
        raise ValueError(f"cannot sync (here is rank 0, others[i] is rank i): {error}") from error
    return total


class EvalSampler(DistributedSampler[int]):
    """This rank's share of a data set, in order, with no row repeated to even out the ranks.

    Ranks can therefore differ by one batch, so an evaluation step must not communicate. This is a
    `DistributedSampler`, so that Lightning does not share its rows out a second time.

    Args:
        dataset: Anything with a length.
        group: The process group. By default it is the whole world, or else this one process.

    Raises:
        ValueError: When it is used on a rank that is not in the group.

    Cost:
        O(1) for each index.

    Examples:
        >>> list(EvalSampler(range(3)))
        [0, 1, 2]
    """

    def __init__(self, dataset: Sized, group: dist.ProcessGroup | None = None) -> None:
        # The base's own `__init__` needs the process group, which may not exist yet.
        self.dataset, self._group = dataset, group  # type: ignore[assignment]
        self._rows, self.shuffle, self.drop_last = dataset, False, False

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices())

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> range:
        """The rank is looked up at each use, since a sampler is often built before the group."""
        rank, ranks = _place_in(self._group)
        return range(rank, len(self._rows), ranks)


def _mergeable(accumulator: Any) -> Any:
    if isinstance(accumulator, DeviceMetrics):
        accumulator = accumulator._flush_and_check()
    require_mergeable("accumulator", accumulator)
    return accumulator


def _packed(accumulator: Accumulator[Any]) -> bytes:
    """A pickle of the state as it is in memory, which the ranks of one program can trust.

    `to_bytes` would be slower: it interleaves the classes' scores, and every rank would then have
    to separate them and count their pairs again.
    """
    return pickle.dumps(accumulator._snapshot(), pickle.HIGHEST_PROTOCOL)


def _place_in(group: dist.ProcessGroup | None) -> tuple[int, int]:
    """This process's rank, and the number of ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return 0, 1
    rank = dist.get_rank(group)
    if rank < 0:
        raise ValueError(f"group does not contain rank {dist.get_rank()}. Use it on its members.")
    return rank, dist.get_world_size(group)
