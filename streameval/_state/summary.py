"""The rows of a binary task, exact or binned, and the steps that treat both alike."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

from streameval._state.bins import BinnedTally, binned_for, fit
from streameval._state.confusion import Confusion
from streameval._state.run import Run, merge_runs
from streameval._state.tally import Tally

Summary: TypeAlias = Tally | BinnedTally

# Counts are held in int64. Half its range is left for the rows that follow a merge.
MAX_ROWS = 1 << 62
MAX_WAITING_PARTS = 32
# Up to here, runs are binned one by one. More are merged first, so that they share their bins.
FEW_RUNS = 2


def require_countable(count: int, what: str = "rows") -> None:
    if count > MAX_ROWS:
        raise ValueError(
            f"cannot merge: {count} {what} are past the limit of 2**62. "
            "Check that no accumulator is merged more than once."
        )


def within_cap(summary: Summary, max_bins: int | None) -> Summary:
    """Binned, if and only if the distinct scores outnumber the cap."""
    if max_bins is None or isinstance(summary, BinnedTally) or summary.entries <= max_bins:
        return summary
    table = summary.table()
    if len(table.scores) <= max_bins:
        return summary
    shift, bins = fit([table], 0, max_bins)
    return BinnedTally(summary.threshold, summary.rows, summary.confusion, max_bins, shift, bins)


def with_runs_within_cap(
    summary: Summary,
    positives: Sequence[Run],
    negatives: Sequence[Run],
    rows: int,
    max_bins: int | None,
) -> Summary:
    """Where the new rows alone are sure to overflow the cap, no exact pair is counted first."""
    if max_bins is not None:
        positives, negatives = (
            [merge_runs(runs)] if len(runs) > FEW_RUNS else runs for runs in (positives, negatives)
        )
        longest = max((*positives, *negatives), key=len, default=None)
        if isinstance(summary, Tally) and longest is not None and len(longest) > max_bins:
            summary = binned_for(summary, longest, max_bins) or summary
    return within_cap(summary.with_runs(positives, negatives, rows), max_bins)


def pool_summaries(parts: Sequence[Summary], max_bins: int | None) -> list[Summary]:
    """The same rows, largest part first. They are merged once the rest outweigh that part.

    Until then they wait, or summing many parts would search the growing total for each one.
    """
    require_countable(sum(part.rows for part in parts))
    largest, *rest = sorted(parts, key=lambda part: part.nbytes, reverse=True)
    rest = [part for part in rest if part.rows]
    if len(rest) <= MAX_WAITING_PARTS and sum(part.nbytes for part in rest) < largest.nbytes:
        return [largest, *rest]
    return [merge_summaries([largest, *rest], max_bins)]


def merge_summaries(parts: Sequence[Summary], max_bins: int | None) -> Summary:
    """All their rows. One part is kept as it is, and the rest join it as new rows."""
    if len(parts) == 1:
        return parts[0]
    exact = sorted((part for part in parts if isinstance(part, Tally)), key=lambda t: t.entries)
    binned = sorted((part for part in parts if not isinstance(part, Tally)), key=lambda t: t.shift)
    merged: Summary
    if binned:
        coarsest = binned.pop()
        merged = coarsest.with_tables(
            [part.bins for part in binned],
            reduce(Confusion.plus, (part.confusion for part in binned), Confusion()),
            sum(part.rows for part in binned),
        )
    else:
        merged = exact.pop()
    return with_runs_within_cap(
        merged,
        [run for part in exact for run in part.positives.all_runs()],
        [run for part in exact for run in part.negatives.all_runs()],
        sum(part.rows for part in exact),
        max_bins,
    )


def same_rows(summary: Summary, other: Summary) -> bool:
    """An exact summary's counts follow from its table, up to the order of rounding."""
    return (
        summary.rows == other.rows
        and summary.confusion.weighted == other.confusion.weighted
        and (isinstance(summary, Tally) or summary.confusion == other.confusion)
        and summary.table().same_as(other.table())
    )
