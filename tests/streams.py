"""Random rows, and the many ways to hand them to an accumulator."""

import zlib
from random import Random

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st

import streameval as se

FINITE = {"allow_nan": False, "allow_infinity": False}
# Signed zeros, both ends of the range, and float32 0.7 between its float64 neighbours.
AWKWARD = [-0.0, 0.0, 5e-324, 1e-50, -1.7e308, 1.7e308, 0.5, 1.0, 0.7, float(np.float32(0.7))]
AWKWARD += [float(np.nextafter(AWKWARD[-1], side)) for side in (0, 1)]

scores = st.one_of(
    st.sampled_from(AWKWARD),
    st.sampled_from([0.25, 0.5, 0.75]),
    st.floats(0, 1, width=32),
    st.floats(**FINITE),
)
# Mostly distinct, so that they pass a tiny cap: crowds at every seam of the grid, and ties.
spread_scores = st.one_of(
    scores,
    st.integers(0, 1000).map(lambda step: step / 1000),
    st.builds(
        lambda centre, steps, scale: centre + steps * scale,
        st.sampled_from([-1.0, 0.0, 0.5, 1.0]),
        st.integers(-50, 50),
        st.sampled_from([5e-324, 2.0**-53, 1e-9]),
    ),
)
probabilities = st.one_of(
    st.sampled_from([0.0, 0.25, 0.5, 1.0]),
    st.floats(0, 1, width=32),
    st.integers(0, 1000).map(lambda step: step / 1000),
)
wild_weights = st.one_of(st.floats(0, 1e250), st.floats(0, 1e-250), st.floats(0, 10))
seeds = st.integers(0, 2**32).map(Random)
# A property that runs on many cases of one mechanism needs fewer examples of each.
fewer_examples = settings(max_examples=settings().max_examples // 2)
# Sums of these are exact, so states with them are equal and not merely close.
exact_weights = st.sampled_from([0.0, 0.25, 1.0, 1.0, 3.0])


def binary_rows(weights=None, scores=scores, max_size=50):
    return rows_of(st.integers(0, 1), scores, weights, max_size)


def vectors(values, size):
    return st.lists(values, min_size=size, max_size=size)


def rows_of(labels, scores, weights=None, max_size=50):
    """Lists of `(y, score, weight)`. The length is drawn first, or most would be short."""
    kinds = [st.just(1.0), exact_weights] if weights is None else [weights]
    row_kinds = [st.tuples(labels, scores, weight) for weight in kinds]
    return st.tuples(st.sampled_from(row_kinds), st.integers(0, max_size)).flatmap(
        lambda drawn: st.lists(drawn[0], min_size=drawn[1], max_size=drawn[1])
    )


def cut_up(rows, random):
    start = 0
    while start < len(rows):
        size = random.choice([0, 1, 1, 2, 3, 8, 30])
        yield rows[start : start + size]
        start += size


def columns_for(accumulator, rows):
    """The further columns that a wrapper needs: each row's own dictionary, or made of its score."""
    names = accumulator._codec.keywords
    drawn = [_made_of(*row[:2]) | (row[3] if len(row) > 3 else {}) for row in rows]
    return {name: [columns[name] for columns in drawn] for name in names}


def _made_of(y, score):
    number = zlib.crc32(repr(score).replace("-0.0", "0.0").encode())
    if isinstance(score, list | float):
        baseline = score[::-1] if isinstance(score, list) else number % 40 / 32
    else:
        baseline = y if number % 2 else score
    return {
        "key": "abcde"[number % 5],
        "time": number % 180,
        "baseline": baseline,
        "group": number % 7,
    }


def update(accumulator, y, score, **more):
    accumulator.update(*[y] * accumulator._codec.task.takes_labels, score, **more)


def feed(accumulator, rows, random=None):
    """Adds the rows as lists, or with `random`, in any of the equivalent forms."""
    y, score, weight = ([row[column] for row in rows] for column in range(3))
    form = random.choice(["lists", "events", "arrays", "float32"]) if random else "lists"
    if form == "events":
        for row in rows:
            columns = {name: one for name, (one,) in columns_for(accumulator, [row]).items()}
            update(accumulator, *row[:2], sample_weight=None if row[2] == 1 else row[2], **columns)
        return accumulator
    if form != "lists":
        y, score = np.array(y), np.array(score)
    if form == "float32" and score.dtype.kind != "U":
        with np.errstate(over="ignore"):
            narrow = score.astype(np.float32)
        score = narrow if np.array_equal(narrow, score) else score
    omit_weights = set(weight) == {1} and not (random and random.random() < 0.3)
    columns = columns_for(accumulator, rows)
    if form != "lists":
        columns = {name: np.array(column) for name, column in columns.items()}
    update(accumulator, y, score, sample_weight=None if omit_weights else weight, **columns)
    return accumulator


def filled(y, score, sample_weight=None, **settings):
    return updated(se.BinaryMetrics(**settings), y, score, sample_weight)


def updated(accumulator, y, score, sample_weight=None, **columns):
    accumulator.update(y, score, sample_weight=sample_weight, **columns)
    return accumulator


def report_of(y, score, sample_weight=None, **settings):
    return filled(y, score, sample_weight, **settings).compute()


def close(values):
    """Zero must be exact, but for `gini` and differences: weights round what they subtract."""
    return {
        key: pytest.approx(value, abs=1e-12)
        if ("gini" in key or "difference/" in key) and value is not None
        else value and pytest.approx(value, rel=1e-12)
        for key, value in values.items()
    }
