"""Fills an accumulator from a Spark data frame."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import PythonException
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import ArrayType, DataType, DecimalType

from streameval._accumulators.loading import from_bytes
from streameval.integrations._frames import ColumnNames, Evaluation, Filled

__all__ = ["evaluate"]

# The executors merge the partitions' states in up to this many branches, and the driver merges
# the branches.
_BRANCHES = 32
# A branch holds this many states at once.
_FAN_IN = 16
_STATE_SCHEMA = "branch int, state binary"
# This finds the message of an error that `fill` or `merge` raised on an executor.
_REFUSAL = re.compile(r"^(ValueError|TypeError): ((?:in partition |cannot merge).*)", re.MULTILINE)


def evaluate(
    frame: DataFrame,
    template: Filled,
    *,
    y: ColumnNames | None = None,
    score: ColumnNames,
    sample_weight: ColumnNames | None = None,
    **columns: ColumnNames,
) -> Filled:
    """A new accumulator with the template's settings and the frame's rows.

    Only states leave the executors, which need streameval installed, and they merge as a tree.

    Args:
        frame: A Spark data frame.
        template: Any accumulator that can merge. Its own rows are not used.
        y: The column of labels. For a multilabel task, as `score`. A `ScoreDistribution`
            takes none.
        score: The column of scores or predicted labels. With several classes, an array or
            ML vector column, or a list with one column per class.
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
        >>> import streameval as se
        >>> frame = spark.createDataFrame([(0, 0.2), (1, 0.9)], ["label", "p"])
        >>> evaluate(frame, se.BinaryMetrics(), y="label", score="p").compute().roc_auc
        1.0
    """
    keywords = {"sample_weight": sample_weight, **columns}
    evaluation = Evaluation(template, frame.columns, y, score, keywords)
    plain = [
        _plain(name, frame.schema[name].dataType, name in evaluation.exact_columns)
        for name in evaluation.columns
    ]
    # The columns are renamed, since `mapInArrow` would read dots and backticks as syntax.
    rows = frame.select(*(column.alias(f"column{at}") for at, column in enumerate(plain)))
    # No RDD is used, since Spark Connect has none.
    states = rows.mapInArrow(partial(_fill, evaluation), _STATE_SCHEMA)
    try:
        branches = states.repartition("branch").mapInArrow(_merge_branch, _STATE_SCHEMA).collect()
    except PythonException as error:
        if refusal := _REFUSAL.search(str(error)):  # Spark buries it in a Java stack trace.
            kind = ValueError if refusal[1] == "ValueError" else TypeError
            raise kind(refusal[2]) from error
        raise
    return template.empty().merge(*(from_bytes(branch.state) for branch in branches))


def _plain(name: str, kind: DataType, is_exact: bool) -> Column:
    """The column in a type that Arrow can hand to NumPy."""
    # The name is quoted, so that Spark does not read it as an expression.
    column = functions.col("`{}`".format(name.replace("`", "``")))
    if isinstance(kind, VectorUDT):
        return vector_to_array(column)
    element = kind.elementType if isinstance(kind, ArrayType) else kind
    # A double holds 15 digits. Longer decimals are slow to read, and kept only where they must be.
    if not isinstance(element, DecimalType) or (is_exact and element.precision > 15):
        return column
    return column.cast("double" if element is kind else "array<double>")


def _fill(evaluation: Evaluation[Filled], batches: Iterable[Any]) -> Iterator[Any]:
    task = TaskContext.get()
    partition = task.partitionId() if task else 0
    named = (batch.rename_columns(evaluation.columns) for batch in batches)
    accumulator = evaluation.fill(named, _select, partition)
    yield _state_row(partition % _BRANCHES, accumulator.to_bytes())


def _select(batch: Any, source: Any) -> Any:
    return pa.table(batch.select(source)) if isinstance(source, list) else batch.column(source)


def _merge_branch(batches: Iterable[Any]) -> Iterator[Any]:
    parts = (from_bytes(state.as_py()) for batch in batches for state in batch.column("state"))
    total = next(parts, None)
    if total is not None:
        while others := list(islice(parts, _FAN_IN)):
            total.merge(*others)
        yield _state_row(0, total.to_bytes())


def _state_row(branch: int, state: bytes) -> Any:
    return pa.record_batch({"branch": pa.array([branch], pa.int32()), "state": [state]})
