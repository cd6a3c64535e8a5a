"""Classes, labels, keys and ids are often 64-bit hashes, and must never pass through a float."""

from collections import Counter, deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests.streams import updated

A, B = 2**60 + 1, 2**60 + 2
hashes = st.builds(
    int.__add__, st.sampled_from([0, 2**53, 2**63, -(2**63), 2**64, 10**30]), st.integers(-2, 2)
)


def reloaded(accumulator):
    restored = se.from_bytes(accumulator.to_bytes())
    assert restored == accumulator
    return restored


def test_neighbouring_classes_stay_apart():
    assert updated(se.ConfusionMatrix(), [5, 2**63 + 1], [5, 2**63 + 2]).compute().accuracy == 0.5


def test_the_first_integer_that_a_float_cannot_hold_stays_itself():
    y = [1.0, 2**53 + 1]
    assert updated(se.ConfusionMatrix(), y, y).compute().classes == (1, 2**53 + 1)


def test_unsigned_classes_come_back():
    y = np.array([746805015404516437, 2**64 - 1], np.uint64)
    assert reloaded(updated(se.ConfusionMatrix(), y, y)).compute().classes == tuple(y.tolist())


@given(pairs=st.lists(st.tuples(hashes, hashes), min_size=1, max_size=8), is_declared=st.booleans())
def test_they_survive_every_wrapper_merge_and_file(pairs, is_declared):
    y, predicted = map(list, zip(*pairs, strict=True))
    matrix = se.ConfusionMatrix(list({*y, *predicted}) if is_declared else None)
    sliced = se.Sliced(matrix, keys=y[:2])
    parts = [updated(sliced.empty(), *pair, key=pair[0]) for pair in pairs]
    join, ids = se.LabelJoin(se.Rolling(sliced, 10), "1h"), [2**63 - 3 + at for at in range(len(y))]
    join.predict(ids, predicted, key=y)
    join = reloaded(join)
    join.label(ids, y)
    for accumulator in (updated(sliced, y, predicted, key=y), sum(map(reloaded, parts)), join):
        report = reloaded(accumulator).compute()
        assert report.overall.confusion_pairs == Counter(pairs)
        assert {key: part.n for key, part in report.items()} == Counter(y)


@given(labels=st.lists(hashes, min_size=2, max_size=2, unique=True))
def test_they_can_be_the_labels_of_a_binary_task(labels):
    rolling = se.Rolling(se.BinaryMetrics(pos_label=labels[1]), 5)
    report = reloaded(updated(rolling, labels, [0.2, 0.9])).compute()
    assert (report.tp, report.tn) == (1, 1)


def assert_stay_apart(values):
    """The third value is missing or is of another type, and its row has no weight."""
    sliced = updated(se.Sliced(se.ConfusionMatrix()), values, values, [1, 1, 0], key=values)
    assert {key: part.classes for key, part in sliced.compute().items()} == {A: (A,), B: (B,)}, (
        values
    )


@pytest.mark.parametrize(
    "values",
    [
        [A, B, 0.5],
        [A, B, np.nan],
        deque([A, B, 0.5]),
        [[A], [B], [0.5]],
        [np.array([A]), np.array([B]), np.array([0.5])],
        [np.uint64(A), np.int64(B), -1],
        [Decimal(A), Decimal(f"{B}.00"), None],
        [Fraction(A), Fraction(B), None],
    ],
    ids=repr,
)
def test_python_containers(values):
    assert_stay_apart(values)


def test_columns_with_a_null(need):
    pd, pl, pa = map(need, ("pandas", "polars", "pyarrow"))
    values, cells = [A, B, None], [[A], [B], [None]]
    for column in [
        *(pd.Series(values, dtype=kind) for kind in ("Int64", "UInt64", "int64[pyarrow]")),
        pd.Series(values, dtype="Int64").astype("category"),
        pd.Series([A, B, 0], dtype="category").cat.remove_categories(0),
        pd.array(values, "Int64"),
        pd.Index(values, dtype="Int64"),
        pd.DataFrame({"id": pd.array(values, "Int64")}),
        *(pl.Series(values, dtype=kind) for kind in (pl.Int64, pl.Int128, pl.Decimal(30, 0))),
        pl.Series(cells),
        pl.Series(cells, dtype=pl.Array(pl.Int64, 1)),
        pl.DataFrame({"id": values}),
        pl.DataFrame({"id": values}).to_struct(),
        pa.array(values),
        pa.array(values).dictionary_encode(),
        pa.array(cells),
        pa.chunked_array([values]),
        pa.table({"id": values}),
        pa.record_batch({"id": values}),
    ]:
        assert_stay_apart(column)


def test_frames_with_columns_of_different_types(need):
    columns = {
        "hashes": np.array([A, 2**63 + 1], np.uint64),
        "others": [B, -1],
        "floats": [1.0, 2.0],
    }
    for frame in (need("pandas").DataFrame, need("polars").DataFrame, need("pyarrow").table):
        report = updated(se.ConfusionMatrix(), frame(columns), frame(columns)).compute()
        assert report.classes == (-1, 1, 2, A, B, 2**63 + 1)
