"""Sampling weights: the squares that states keep, and the intervals that follow from them."""

import math
import pickle
from collections import Counter
from contextlib import suppress
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import binomtest, norm, rankdata

import streameval as se
from streameval._reports.intervals import NoInterval
from tests.streams import (
    columns_for,
    cut_up,
    feed,
    report_of,
    rows_of,
    seeds,
    updated,
    vectors,
)

Z = norm.ppf(0.975)
near = partial(pytest.approx, rel=1e-7, abs=1e-9, nan_ok=True)

# Few values tie often, and many pass a cap. The weights' squares have exact sums.
SCORES = st.one_of(st.sampled_from([0.25, 0.75]), st.integers(0, 64).map(lambda step: step / 64))
WEIGHTS = st.sampled_from([1.0, 1.0, 1.0, 0.0, 0.25, 2.0, 3.0])
BINARY = rows_of(st.integers(0, 1), SCORES, WEIGHTS, 70)
WORDS = rows_of(st.sampled_from("abc"), st.sampled_from("abcd"), WEIGHTS)
CLASSES = rows_of(st.integers(0, 2), vectors(SCORES, 3), WEIGHTS)
LABELS = rows_of(vectors(st.integers(0, 1), 2), vectors(SCORES, 2), WEIGHTS)
KINDS = {
    "exact": (se.BinaryMetrics(), BINARY),
    "counts": (se.BinaryMetrics(ranking=False), BINARY),
    "capped": (se.BinaryMetrics(max_bins=16, threshold=0.3), BINARY),
    "matrix": (se.ConfusionMatrix(), WORDS),
    "classes": (se.MulticlassMetrics(3, top_k=(1, 2), max_bins=16), CLASSES),
    "class counts": (se.MulticlassMetrics(3, top_k=2, ranking=False), CLASSES),
    "labels": (se.MultilabelMetrics(2), LABELS),
    "label counts": (se.MultilabelMetrics(2, ranking=False), LABELS),
    "paired": (se.Paired(se.BinaryMetrics(threshold=0.5)), BINARY),
    "paired capped": (se.Paired(se.BinaryMetrics(threshold=0.5, max_bins=16)), BINARY),
    "paired matrix": (se.Paired(se.ConfusionMatrix()), WORDS),
}


def squared(keys, rows):
    """The sum of the squared weights of each key."""
    sums = Counter()
    for key, (_, _, weight, *_) in zip(keys, rows, strict=True):
        sums[key] += weight * weight
    return sums


def held(keys, squares):
    return Counter(dict(zip(keys, np.asarray(squares).tolist(), strict=True)))


def check_counts(view, rows, are_flagged):
    cells = [(True, True), (False, True), (False, False), (True, False)]
    keys = zip((y for y, *_ in rows), are_flagged, strict=True)
    assert held(cells, view._squares() or view._counts) == squared(keys, rows)


def check_scores(view, rows):
    if hasattr(view, "roc_auc"):
        table = view._ranking.squared_table(False)
        keys = [(y, table.scores[table.scores <= score][-1]) for y, score, _ in rows]
        cells = [(y, score) for y in (1, 0) for score in table.scores]
        assert held(cells, np.concatenate(table[2:])) == squared(keys, rows)
        moved = view.at(0.6)
        check_counts(moved, rows, [score >= moved.threshold for _, score, _ in rows])


def check_matrix(report, rows, predicted):
    cells, names = report._cells.squared(), np.array(report.classes)
    keys = zip(names[cells.truth].tolist(), names[cells.predicted].tolist(), strict=True)
    assert held(keys, cells.masses) == squared(
        zip((r[0] for r in rows), predicted, strict=True), rows
    )
    for name, view in report.per_class.items():
        own = [(y == name, score, weight) for y, score, weight in rows]
        check_counts(view, own, [each == name for each in predicted])
        if isinstance(report, se.MulticlassReport):
            check_scores(view, [(y, scores[name], weight) for y, scores, weight in own])


def check_pairs(report, rows):
    baseline = columns_for(se.Paired(se.BinaryMetrics()), rows)["baseline"]
    check(report.model, rows)
    check(report.baseline, [(y, own, w) for (y, _, w), own in zip(rows, baseline, strict=True)])
    keys = [(y, score, own) for (y, score, _), own in zip(rows, baseline, strict=True)]
    if isinstance(report.model, se.BinaryReport):
        joint = report._scores.value()
        for y, side in zip((1, 0), joint.sides, strict=True):
            squares = side.masses ** (2 if side.masses.dtype.kind == "f" else 1)
            squares = squares if side.squares is None else side.squares
            own = {key[1:]: total for key, total in squared(keys, rows).items() if key[0] == y}
            assert squares.sum() == sum(own.values())
            assert joint.shift is not None or held(zip(*side[:2], strict=True), squares) == own
        keys = [(y, score >= 0.5, own >= 0.5) for y, score, own in keys]
    assert sorted(report._cells[0].squared().masses) == sorted(squared(keys, rows).values())


def check(report, rows):
    """Every sum of squares behind the report is that of these rows."""
    rows = [row for row in rows if row[2]]
    assert report.n == len(rows)
    if not rows:
        return
    if isinstance(report, se.PairedReport):
        check_pairs(report, rows)
    elif isinstance(report, se.BinaryReport):
        check_counts(report, rows, [score >= report.threshold for _, score, _ in rows])
        check_scores(report, rows)
    elif isinstance(report, se.ConfusionReport):
        check_matrix(report, rows, [row[1] for row in rows])
    elif isinstance(report, se.MulticlassReport):
        check_matrix(report, rows, [np.argmax(row[1]) for row in rows])
        ranks = [rankdata(np.negative(scores), "ordinal")[y] for y, scores, _ in rows]
        keys = np.searchsorted(list(report.top_k_accuracy), ranks)
        squares = report._outcomes.squares
        assert held(range(len(squares)), squares) == squared(keys, rows)
    else:
        are_wrong = [y != [score >= 0.5 for score in scores] for y, scores, _ in rows]
        assert held((False, True), report._outcomes.squares) == squared(are_wrong, rows)
        for at, view in report.per_class.items():
            check(view, [(y[at], scores[at], weight) for y, scores, weight in rows])


def copied(accumulator, random):
    way = random.choice([pickle, "bytes", "read", None, None])
    if way == "read":
        accumulator.compute().to_dict()
    if way is pickle:
        return pickle.loads(pickle.dumps(accumulator))
    return se.from_bytes(accumulator.to_bytes()) if way == "bytes" else accumulator


def fed_anyhow(template, rows, random, workers=3):
    parts = [template.empty() for _ in range(workers)]
    for batch in cut_up(rows, random):
        at = random.randrange(workers)
        parts[at] = copied(feed(parts[at], batch, random), random) if batch else parts[at]
    return copied(sum(parts[1:], parts[0]), random)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings.default.max_examples // 2)
@given(data=st.data(), random=seeds)
def test_the_squares_are_those_of_the_rows_however_they_came(tiny_limits, kind, data, random):
    template, rows = KINDS[kind][0], data.draw(KINDS[kind][1])
    total = fed_anyhow(template, rows, random)
    check(total.compute(), rows)
    assert not rows or total.to_bytes() == feed(template.empty(), rows).to_bytes()


@pytest.mark.parametrize("kind", ["capped", "matrix", "classes", "label counts", "paired"])
@settings(max_examples=settings.default.max_examples // 5)
@given(data=st.data(), random=seeds)
def test_the_squares_are_right_inside_wrappers(tiny_limits, kind, data, random):
    template, rows = KINDS[kind][0], [row for row in data.draw(KINDS[kind][1]) if row[2]]
    window = se.TimeWindow(se.Sliced(template), 180, 60, max_future=None)
    report, keys = fed_anyhow(window, rows, random).compute(), columns_for(window, rows)["key"]
    check(report.overall, rows)
    for key, part in report.items():
        check(part, [row for row, own in zip(rows, keys, strict=True) if own == key])
    check(fed_anyhow(se.Rolling(template, 9), rows, random, 1).compute(), rows[-9:])
    join = se.LabelJoin(template.empty(), 100)
    for at, (_, score, weight) in enumerate(rows):
        more = {name: one for name, (one,) in columns_for(template, rows[at : at + 1]).items()}
        join.predict(at, score, sample_weight=None if weight == 1 else weight, time=0, **more)
    join = copied(join, random)
    for ids in filter(None, cut_up(range(len(rows)), random)):
        join.label(ids, [rows[at][0] for at in ids])
    check(join.compute(), rows)


def sample(rows, seed=0):
    """The weights depend on the label, on the score and on chance, and many scores tie."""
    rng = np.random.default_rng(seed)
    y, shared = rng.random(rows) < 0.4, rng.normal(size=rows)
    own, theirs = (
        expit(gap * (y - 0.5) + shared + rng.normal(size=rows) / 2).round(3).clip(0.001, 0.999)
        for gap in (1.5, 1.2)
    )
    return y, own, theirs, np.where(y, 1, 6) * (1.2 - own) * rng.lognormal(0, 0.5, rows)


def influences(key, y, score, weight):
    """How the metric moves with each row's weight, from its definition."""

    def of_mean(values, among=True):
        among = among & np.ones(len(y), bool)
        return (
            among * (values - np.average(values[among], weights=weight[among])) / (weight @ among)
        )

    def mass_from(masses, side):
        """Of the rows with a higher score, and with "left" of those with the same one too."""
        order = score.argsort()
        below = np.append(0, masses[order].cumsum())
        return below[-1] - below[score[order].searchsorted(score, side)]

    def share_above(among):
        return sum(mass_from(weight * among, s) for s in ("left", "right")) / 2 / (weight @ among)

    flagged = score >= 0.5
    if key == "roc_auc":
        return of_mean(1 - share_above(~y), y) + of_mean(share_above(y), ~y)
    if key == "average_precision":
        reached = mass_from(weight, "left")
        precision = mass_from(weight * y, "left") / reached
        pull = weight * y / reached
        up, down = (own.sum() - mass_from(own, "right") for own in (pull, pull * precision))
        return of_mean(precision, y) + (y * up - down) / (weight @ y)
    if key == "f1":
        part, whole = 2.0 * (y & flagged), 1.0 * y + flagged
        return (part - whole * (weight @ part) / (weight @ whole)) / (weight @ whole)
    if key == "balanced_accuracy":
        return (of_mean(flagged, y) + of_mean(~flagged, ~y)) / 2
    return of_mean(
        *{
            "accuracy": (y == flagged,),
            "precision": (y, flagged),
            "recall": (flagged, y),
            "fpr": (flagged, ~y),
            "predicted_rate": (flagged,),
            "mean": (score,),
            "log_loss": (-np.log(np.where(y, score, 1 - score)),),
            "brier": ((score - y) ** 2,),
        }[key]
    )


def error_of(low, high):
    return pytest.approx((high - low) / 2 / Z, rel=0.025)


SANDWICHED = ["roc_auc", "average_precision", "log_loss", "brier", "accuracy", "precision"]
SANDWICHED += ["recall", "fpr", "predicted_rate", "f1", "balanced_accuracy"]


@cache
def many_rows():
    """The columns, and their paired report."""
    y, own, theirs, weight = columns = sample(150_000)
    paired = se.Paired(se.BinaryMetrics())
    return columns, paired.evaluate(y, own, baseline=theirs, sample_weight=weight)


@pytest.mark.parametrize("key", SANDWICHED)
def test_with_many_rows_an_interval_is_the_sandwich(key):
    (y, own, theirs, weight), report = many_rows()
    first, second = (weight * influences(key, y, score, weight) for score in (own, theirs))
    assert np.linalg.norm(first) == error_of(*report.model.interval(key))
    assert np.linalg.norm(first - second) == error_of(*report.difference(key)[1:3])
    apart = report.model.difference(report_of(y, theirs, weight), key)
    assert np.linalg.norm([first, second]) == error_of(*apart[1:3])


@pytest.mark.parametrize("seed", [0, 1])
def test_each_end_of_an_aucs_interval_is_z_of_its_own_standard_errors_away(seed):
    y, score, _, weight = sample(80, seed)
    score += np.arange(80) * 1e-6  # Without ties, each row's own weight is known.
    report, moves = report_of(y, score, weight), influences("roc_auc", y, score, weight)
    auc, squares = report.roc_auc, (weight * moves) ** 2
    rows = np.array([weight[side].sum() ** 2 / (weight[side] ** 2).sum() for side in (y, ~y)])
    delong = np.array([squares[y].sum(), squares[~y].sum()]) @ (rows / (rows - 1))
    skew = squares @ (moves * (weight - weight.min()))

    def newcombe(at):
        others = (rows.mean() - 1) * ((1 - at) / (2 - at) + at / (1 + at))
        return at * (1 - at) * (1 + others) / rows.prod()

    scale = np.average([1.2, delong / newcombe(auc)], weights=[20, rows.min() - 1])
    for end in report.interval("roc_auc"):
        variance = scale * newcombe(end) + max(1.5 * skew / delong * (end - auc), 0)
        assert abs(end - auc) == near(Z * math.sqrt(variance))


def test_the_sandwich_of_other_tasks():
    (y, own, _, weight), _ = many_rows()
    scores = se.ScoreDistribution()
    scores.update(own[:9], sample_weight=weight[:9])
    scores = se.from_bytes(scores.to_bytes())
    scores.update(own[9:], sample_weight=weight[9:])
    classes, labels = (
        template.evaluate(truth, np.c_[1 - own - 1e-9, own], sample_weight=weight)
        for template, truth in (
            (se.MulticlassMetrics(2, top_k=1), y),
            (se.MultilabelMetrics(2), np.c_[~y, y]),
        )
    )
    sliced = se.Sliced(se.BinaryMetrics()).evaluate(y, own, key=0, sample_weight=weight)
    for report, asked, key in [
        (scores.compute(), "mean", "mean"),
        (scores.compute(), "predicted_rate", "predicted_rate"),
        (classes, "accuracy", "accuracy"),
        (classes, "top_k_accuracy/1", "accuracy"),
        (classes, "log_loss", "log_loss"),
        (classes, "macro/recall", "balanced_accuracy"),
        (classes, "class/1/precision", "precision"),
        (classes, "class/1/roc_auc", "roc_auc"),
        (labels, "accuracy", "accuracy"),
        (labels, "class/1/recall", "recall"),
        (sliced, "group_auc", "roc_auc"),
    ]:
        error = np.linalg.norm(weight * influences(key, y, own, weight))
        assert error == error_of(*report.interval(asked)), asked


def everything(y, own, theirs, weight, max_bins, **options):
    """Each interval, difference and cautious threshold that these rows give, in every task."""
    found, binary = {}, se.BinaryMetrics(max_bins=max_bins)
    three, classes = softmax(3 * np.c_[own, theirs, 1 - own], 1), y + (own > 0.8)
    scores = se.ScoreDistribution(max_bins=max_bins)
    scores.update(own, sample_weight=weight)
    paired = se.Paired(binary).evaluate(y, own, baseline=theirs, sample_weight=weight)
    sliced = se.Sliced(binary).evaluate(y, own, key=theirs > 0.5, sample_weight=weight)
    reports = [
        paired.model,
        scores.compute(),
        se.MulticlassMetrics(3, top_k=2, ranking=False).evaluate(
            classes, three, sample_weight=weight
        ),
        se.MulticlassMetrics(3, max_bins=max_bins).evaluate(classes, three, sample_weight=weight),
        se.MultilabelMetrics(1).evaluate(y[:, None], own[:, None], sample_weight=weight),
    ]
    for at, report in enumerate(reports):
        for key in report.scalars():
            with suppress(NoInterval):
                found[at, key] = report.interval(key, **options)
    found["group_auc"] = sliced.interval("group_auc", **options)
    for key in (*SANDWICHED, "mcc"):
        found["paired", key] = paired.difference(key, **options)
        found["apart", key] = sliced[True].difference(sliced[False], key, **options)
    found["delong"] = paired.difference("roc_auc", method="delong", **options)
    found["delong alone"] = paired.model.interval("roc_auc", method="delong", **options)
    for name, target in {"precision": 0.3, "recall": 0.6, "fpr": 0.4, "share": 0.5}.items():
        threshold = paired.model.threshold_for(**{name: target}, confidence=0.9, **options)
        found[name] = math.nan if threshold is None else threshold
    return found


def assert_alike(found, expected):
    assert found.keys() == expected.keys()
    assert [key for key, value in expected.items() if found[key] != near(value)] == []


@pytest.mark.parametrize(("rows", "max_bins", "scale"), [(14, None, 1e-90), (150, 32, 3.7e90)])
def test_the_scale_of_the_weights_changes_nothing(rows, max_bins, scale):
    *columns, weight = sample(rows)
    expected = everything(*columns, weight, max_bins)
    assert_alike(everything(*columns, weight * scale, max_bins), expected)


@pytest.mark.parametrize(("rows", "max_bins"), [(14, None), (75, 32)])
def test_constant_weights_are_no_weights_and_frequencies_are_repeated_rows(rows, max_bins):
    *columns, _ = sample(rows)
    counts = 1 + np.arange(rows) % 3
    repeated = [column.repeat(counts) for column in columns]
    expected = everything(*repeated, None, max_bins)
    assert_alike(everything(*repeated, 0.3, max_bins), expected)
    assert_alike(everything(*columns, counts, max_bins, frequency_weights=True), expected)


def test_sampling_one_class_leaves_the_intervals_within_each_class():
    y, score, *_ = sample(60)
    plain, sampled = report_of(y, score), report_of(y, score, np.where(y, 1, 50))
    for key, method in (("roc_auc", "delong"), ("recall", None), ("specificity", None)):
        assert sampled.interval(key, method=method) == near(plain.interval(key, method=method)), key
    # Precision's odds are those of the sampled rows, divided by 50.
    ends = np.array(binomtest(plain.tp, plain.tp + plain.fp).proportion_ci(0.95, "wilson"))
    assert sampled.interval("precision") == near(ends / (ends + 50 * (1 - ends)))


def test_no_false_positive_among_sampled_negatives_is_not_a_sure_precision():
    y = np.arange(200) < 100
    assert report_of(y, y, np.where(y, 1, 50)).interval("precision").low < 0.5


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_weights_whose_squares_do_not_fit_are_refused(scale):
    y, score, _, weight = sample(30)
    metrics = updated(se.BinaryMetrics(), y, score, weight * scale)
    report = se.from_bytes(metrics.to_bytes()).compute()
    for key in ("roc_auc", "recall"):
        with pytest.raises(ValueError, match=f"no interval of '{key}'.*Scale them"):
            report.interval(key)
    assert math.isfinite(report.roc_auc)


def test_states_that_differ_only_in_their_squares_are_unequal():
    for template in (se.BinaryMetrics(), se.BinaryMetrics(ranking=False), se.ConfusionMatrix()):
        one, other = (updated(template.empty(), [1, 1], [1, 1], w) for w in ([2, 2], [0.5, 3.5]))
        assert one != other


def test_rows_without_weights_hold_no_squares():
    rng = np.random.default_rng(0)
    y, score = rng.integers(2, size=5000), rng.random(5000)
    capped = updated(se.BinaryMetrics(max_bins=64), y, score)
    labels = updated(
        se.MultilabelMetrics(100, ranking=False), y.reshape(50, -1), score.reshape(50, -1)
    )
    truth, own, theirs = rng.integers(40, size=(3, 20_000))
    paired = updated(se.Paired(se.ConfusionMatrix()), truth, own, baseline=theirs)
    # These are a bin's two ends and two counts, a label's nine counts and four for each kind of
    # row, and a combination's three narrow codes and its count, with room for the two matrices.
    for accumulator, most in (
        (capped, 64 * 32),
        (labels + labels, 100 * 72 + 50 * 32),
        (paired, 20_000 * 15),
    ):
        accumulator.compute().to_dict()
        assert max(accumulator.nbytes, se.from_bytes(accumulator.to_bytes()).nbytes) <= most


def test_rounding_makes_no_interval_of_one_weighted_row():
    for weight in np.random.default_rng(0).lognormal(size=30):
        assert np.isnan(report_of(1, 0.8, weight).interval("log_loss")).all(), weight


def test_a_share_whose_sides_weigh_very_differently_has_both_ends():
    low, high = report_of([0, 1], [0.1, 0.9], [1, 1e-18]).interval("precision")
    assert (low, high) == near((0, 1))


def test_a_paired_loss_of_one_class_with_sure_scores():
    report = se.Paired(se.BinaryMetrics()).evaluate([1] * 3, [1, 0.5, 0.7], baseline=[0.9, 1, 0.2])
    value, low, high, _ = report.difference("log_loss")
    assert low < value < high
