"""Fills an accumulator from a Dask data frame."""

from functools import partial
from operator import getitem
from typing import Any

from dask.delayed import delayed

from streameval.integrations._frames import ColumnNames, Evaluation, Filled

__all__ = ["evaluate"]

# A partition is read this many rows at a time, which bounds the memory of the checks.
_BATCH_ROWS = 1 << 16
# Each task of the tree merges this many states.
_FAN_IN = 8


def evaluate(
    frame: Any,
    template: Filled,
    *,
    y: ColumnNames | None = None,
    score: ColumnNames,
    sample_weight: ColumnNames | None = None,
    **columns: ColumnNames,
) -> Filled:
    """A new accumulator with the template's settings and the frame's rows.

    It runs on the current scheduler. Only states leave the workers, and they merge as a tree.

    Args:
        frame: A Dask data frame.
        template: Any accumulator that can merge. Its own rows are not used.
        y: The column of labels, or for a multilabel task a list of columns. A
            `ScoreDistribution` takes none.
        score: The column of scores or predicted labels, or a list with one per class.
        sample_weight: The column of weights.
        **columns: The column for each further keyword of the template's `update`.

    Returns:
        An accumulator of the template's class.

    Raises:
        TypeError: The template cannot merge, or an argument does not suit its `update`.
        ValueError: A column is missing, or a row is bad. The message then names its partition.

    Cost:
        One pass over the frame, and a merge of one state for each partition.

    Examples:
        >>> import dask.dataframe as dd, streameval as se
        >>> frame = dd.from_dict({"label": [0, 1], "p": [0.2, 0.9]}, npartitions=2)
        >>> evaluate(frame, se.BinaryMetrics(), y="label", score="p").compute().roc_auc
        1.0
    """
    keywords = {"sample_weight": sample_weight, **columns}
    evaluation = Evaluation(template, list(frame.columns), y, score, keywords)
    fill = delayed(partial(_fill, evaluation), name="streameval-fill", pure=False)
    partitions = frame[evaluation.columns].to_delayed()
    parts = [fill(partition, number) for number, partition in enumerate(partitions)]
    while len(parts) > 1:
        parts = [delayed(_merge)(*parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    total: Filled = parts[0].compute() if parts else template.empty()
    return total


def _fill(evaluation: Evaluation[Filled], partition: Any, number: int) -> Filled:
    starts = range(0, len(partition), _BATCH_ROWS)
    batches = (partition.iloc[at : at + _BATCH_ROWS] for at in starts)
    return evaluation.fill(batches, getitem, number)


def _merge(first: Filled, *others: Filled) -> Filled:
    """Merges into a copy, since Dask caches a task's inputs and may run it twice."""
    return first.copy().merge(*others)
