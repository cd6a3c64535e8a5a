"""One case for each kind of accumulator. Every test of a promise runs on them all."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import strategies as st

import streameval as se
from tests.streams import (
    binary_rows,
    probabilities,
    rows_of,
    scores,
    spread_scores,
    vectors,
)


class Case(NamedTuple):
    build: Callable
    rows: st.SearchStrategy  # Lists of (y, score, weight).
    sample: list  # A few such rows, unweighted.
    bad_rows: list
    other_settings: dict


def _binary_case(negative, positive, **settings):
    def relabel(rows):
        return [((negative, positive)[y], score, weight) for y, score, weight in rows]

    return Case(
        partial(se.BinaryMetrics, **settings),
        (binary_rows() | binary_rows(scores=spread_scores, max_size=150)).map(relabel),
        relabel([(0, 0.1, 1), (1, 0.8, 1), (0, 0.4, 1), (1, 0.4, 1)]),
        [(positive, np.nan, 1), (positive, 0.5, -1), (None, 0.5, 1), (positive * 2, 0.5, 1)],
        {"threshold": 0.9, "ignore_label": 77, "pos_label": 5, "max_bins": 99},
    )


def _matrix_case(names, **settings):
    """The first name may be the ignored one."""
    a, b, c = names[1:4]
    return Case(
        partial(se.ConfusionMatrix, **settings),
        rows_of(st.sampled_from(names), st.sampled_from(names)),
        [(a, a, 1), (b, c, 1), (c, c, 1), (a, b, 1)],
        [(a, 0.5, 1), (a, a, -1), (None, a, 1), (a, None, 1)],
        {"classes": 77, "ignore_label": 77},
    )


def _multiclass_case(names, values, **settings):
    """Any name past the three columns' is the ignored one."""
    a, b, c = [name for name in names * 2 if name != settings.get("ignore_label")][:3]
    first, second = [0.5, 0.25, 0.25], [0.1, 0.2, 0.7]
    return Case(
        partial(se.MulticlassMetrics, classes=names[:3], **settings),
        rows_of(st.sampled_from(names), vectors(values, 3), max_size=40),
        [(a, first, 1), (b, first, 1), (c, second, 1), (b, second, 1)],
        [(a, [0.1, np.nan, 0.1], 1), (a, [0, 0, np.inf], 1), (a, first, -1), (None, first, 1)],
        {"classes": ("x", "y", "z"), "top_k": (3,), "ignore_label": 77, "max_bins": 99},
    )


def _multilabel_case(marks, values, **settings):
    no, low, high = marks[0], [0.1, 0.4], [0.8, 0.4]
    return Case(
        partial(se.MultilabelMetrics, labels=["news", "sport"], **settings),
        rows_of(vectors(st.sampled_from(marks), 2), vectors(values, 2), max_size=40),
        [([no, no], low, 1), ([1, no], high, 1), ([1, 1], low, 1), ([no, 1], high, 1)],
        [([1, 1], [0.1, np.nan], 1), ([1, 2], low, 1), ([1, None], low, 1), ([1, 1], low, -1)],
        {"labels": 2, "threshold": 0.9, "ignore_label": 77, "max_bins": 99},
    )


CASES = {
    "binary": _binary_case(0, 1, threshold=0.7),
    "binary capped": _binary_case(-1, 1, threshold=0.7, max_bins=16),
    "binary text logits": _binary_case("ok", "fraud", pos_label="fraud", logits=True),
    "matrix declared": _matrix_case([0, 1, 2, 3], classes=4),
    "matrix found": _matrix_case([3, 0, 1, 2, 9, -5, 10**12]),
    "matrix found text": _matrix_case(["?", "dog", "cat", "emu", "ant"], ignore_label="?"),
    "multiclass": _multiclass_case([0, 1, 2], probabilities, top_k=(1, 2)),
    "multiclass capped logits": _multiclass_case(
        [0, 1, 2, -100], scores, logits=True, max_bins=16, ignore_label=-100
    ),
    "multiclass ignored column": _multiclass_case(
        ["dog", "pad", "cat"], probabilities, top_k=2, ignore_label="pad", one_vs_one=True
    ),
    "multilabel": _multilabel_case([-1, 1], scores, threshold=0.7),
    "multilabel capped gaps": _multilabel_case(
        [0, 1, -1], spread_scores, logits=True, max_bins=16, ignore_label=-1
    ),
    "binary counts": _binary_case(0, 1, threshold=0.3, ranking=False),
    "multiclass counts": _multiclass_case(
        [0, 1, 2, -100], probabilities, top_k=2, ignore_label=-100, ranking=False
    ),
    "multilabel counts": _multilabel_case(
        [0, 1, -1], scores, threshold=0.7, ignore_label=-1, ranking=False
    ),
}


def _wrapped(name, wrapper, other_settings, **settings):
    inner = CASES[name]
    CASES[f"{wrapper.__name__} {name}"] = inner._replace(
        build=partial(wrapper, inner.build(), **settings), other_settings=other_settings
    )


_wrapped("binary capped", se.Sliced, {"max_slices": 9, "keys": ("z",)}, max_slices=3, keys=["b"])
_wrapped("matrix found text", se.Sliced, {"max_slices": 9})
_wrapped("multilabel capped gaps", se.Sliced, {"max_slices": 9}, max_slices=2)
for _name in ("binary", "binary capped", "matrix found text"):
    _wrapped(_name, se.Paired, {})
for _name in ("Sliced binary capped", "multiclass ignored column"):
    _wrapped(_name, se.TimeWindow, {"step": 30, "delay": 1, "max_future": None}, span=180, step=60)
_wrapped("Sliced binary capped", se.Periods, {"timezone": "Asia/Tokyo", "keep": 600}, every="1m")
_wrapped("Paired matrix found text", se.Periods, {"every": "1mo"}, every="1m", keep="2m")
_wrapped(
    "binary", se.TimeWindow, {"step": 30}, span=180, step=60, every="2m", timezone="Asia/Tokyo"
)


def _unlabelled_case(values, **settings):
    sample = [[0.5, 0.25, 0.25], [0.1, 0.2, 0.7], [0.3, 0.6, 0.1], [0.4, 0.4, 0.2]]
    return Case(
        partial(se.ScoreDistribution, **settings),
        rows_of(st.just(0), vectors(values, 3), max_size=40),
        [(0, score, 1) for score in sample],
        [(0, [0.1, np.nan, 0.1], 1), (0, [0, 0, np.inf], 1), (0, sample[0], -1)],
        {"classes": ("x", "y", "z"), "max_bins": 99},
    )


# These take no `y`, and so stand apart from the cases that a join or a `Paired` can take.
UNLABELLED = {
    "classes alone": _unlabelled_case(probabilities, classes=["dog", "cat", "emu"]),
    "classes alone capped logits": _unlabelled_case(scores, classes=3, logits=True, max_bins=16),
}
UNLABELLED["TimeWindow Sliced classes alone"] = UNLABELLED["classes alone"]._replace(
    build=partial(se.TimeWindow, se.Sliced(UNLABELLED["classes alone"].build()), span=180, step=60),
    other_settings={"step": 30},
)


# Neither a join nor a `Rolling` takes these.
GROUPED = {
    f"Grouped {name}": CASES[name]._replace(
        build=partial(se.Grouped, CASES[name].build()), other_settings={}
    )
    for name in ("binary capped", "Paired binary", "matrix found text", "multiclass ignored column")
}
GROUPED["Sliced Grouped"] = CASES["binary"]._replace(
    build=partial(se.Sliced, se.Grouped(CASES["binary"].build()), max_slices=3),
    other_settings={"max_slices": 9},
)


EVERY_CASE = CASES | GROUPED | UNLABELLED


def cases(*names):
    """Runs a test on the named cases, or else on all."""
    names = names or list(EVERY_CASE)
    return pytest.mark.parametrize("case", [EVERY_CASE[name] for name in names], ids=names)


def counted(rows, case):
    """The rows that have weight, and a label or a cell that is not ignored."""
    ignored = case.build()._codec.task.settings["ignore_label"]
    return [
        row
        for row in rows
        if row[2] and set(row[0] if type(row[0]) is list else row[:1]) != {ignored}
    ]
