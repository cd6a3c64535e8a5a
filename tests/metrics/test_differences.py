"""Differences and intervals, against brute force, scikit-learn's slopes and simulation."""

import math
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit
from scipy.stats import binomtest, norm, t, ttest_rel
from sklearn import metrics as sk

import streameval as se
from streameval._metrics.variances import ClassSpread, average_precision_bias, floored
from streameval._state.table import ScoreTable
from tests.streams import report_of, spread_scores, updated

Z = norm.ppf(0.975)
near = partial(pytest.approx, abs=1e-9, nan_ok=True)
paired_rows = st.lists(st.tuples(st.integers(0, 1), spread_scores, spread_scores), max_size=60)


def paired(y, score, baseline, weight=None, template=None):
    template = template or se.BinaryMetrics(threshold=0.5)
    return se.Paired(template).evaluate(y, score, baseline=baseline, sample_weight=weight)


def two_models(rng, rows, share=0.5, apart=(1.5, 1.2), noise=0.6):
    y, shared = rng.random(rows) < share, rng.normal(size=rows)
    return y, *(expit(gap * (y - 0.5) + shared + noise * rng.normal(size=rows)) for gap in apart)


@given(rows=paired_rows)
def test_paired_delong_is_that_of_the_matrix_of_pairs(limits, rows):
    rows = np.array([*rows, (0, 0.1, 0.3), (0, 0.6, 0.2), (1, 0.3, 0.9), (1, 0.7, 0.1)])
    y, *scores = rows.T
    own, theirs = (
        (s[y == 1, None] > s[y == 0]) + (s[y == 1, None] == s[y == 0]) / 2 for s in scores
    )
    gaps = own - theirs
    error = math.sqrt(sum(gaps.mean(axis).var(ddof=1) / gaps.shape[1 - axis] for axis in (0, 1)))
    ends = np.clip([gaps.mean() - Z * error, gaps.mean() + Z * error], -1, 1)
    expected = gaps.mean(), *ends, 2 * norm.sf(abs(gaps.mean()) / error)
    assert paired(y, *scores).difference("roc_auc", method="delong") == near(expected)


@pytest.mark.parametrize(("won", "lost", "alike"), [(150, 86, 1364), (5, 0, 20), (1, 3, 6)])
def test_mcnemar_and_tangos_interval(won, lost, alike):
    rows, counts = won + lost + alike, [won, lost, alike]
    y, own, theirs = (np.repeat(column, counts) for column in ([1, 0, 2], [1, 2, 0], [0, 0, 1]))
    value, *ends, p_value = paired(y, own, theirs, None, se.ConfusionMatrix()).difference(
        "accuracy"
    )
    assert (value, p_value) == near(((won - lost) / rows, binomtest(won, won + lost).pvalue))
    # This continuity correction makes the normal curve give the exact p-value.
    correction = (abs(won - lost) - norm.isf(p_value / 2) * math.sqrt(won + lost)) / rows
    for end, sign in zip(ends, (1, -1), strict=True):
        likeliest = minimize_scalar(
            lambda loss, end=end: -np.log([loss + end, loss, 1 - 2 * loss - end]) @ counts,
            bounds=(max(0, -end), (1 - end) / 2),
            options={"xatol": 1e-12},
        ).x
        error = math.sqrt((2 * likeliest + end * (1 - end)) / rows)
        assert (sign * (value - end) - correction) / error == pytest.approx(Z, abs=1e-5)


@pytest.mark.parametrize(
    ("metric", "won", "lost"),
    [
        ("accuracy", 8, 6),
        ("recall", 1, 2),
        ("specificity", 7, 4),
        ("fpr", 4, 7),
        ("predicted_rate", 5, 9),
    ],
)
def test_mcnemar_counts_just_the_rows_of_its_share(metric, won, lost):
    cells = {(1, 1, 0): 1, (1, 0, 1): 2, (0, 1, 0): 4, (0, 0, 1): 7, (1, 1, 1): 9, (0, 0, 0): 30}
    report = paired(*np.repeat(list(cells), list(cells.values()), axis=0).T)
    rows = {"recall": 12, "specificity": 41, "fpr": 41}.get(metric, 53)
    value, low, high, p_value = report.difference(metric)
    assert (value, p_value) == near(((won - lost) / rows, binomtest(won, won + lost).pvalue))
    assert (low + high) / 2 == pytest.approx(value, abs=0.03)


def slopes(metric, rows):
    """How the metric moves with each row's weight. Rows that are alike share one slope."""
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    steps = 1e-5 * np.eye(len(rows))[first]
    return np.array([metric(1 + step) - metric(1 - step) for step in steps])[inverse] / 2e-5


def averaged(score, kind, **settings):
    return partial(score, average=kind, zero_division=0, **settings)


BINARY = {
    "precision": sk.precision_score,
    "f1": sk.f1_score,
    "iou": sk.jaccard_score,
    "negative/f1": partial(sk.f1_score, pos_label=0),
    "macro/f1": averaged(sk.f1_score, "macro"),
    "weighted/iou": averaged(sk.jaccard_score, "weighted"),
    "balanced_accuracy": sk.balanced_accuracy_score,
    "mcc": sk.matthews_corrcoef,
    "kappa": sk.cohen_kappa_score,
}
# The label 3 is predicted, but ignored.
OF_CLASSES = {
    f"{kind}/{key}": averaged(score, kind, labels=[0, 1, 2])
    for kind, key, score in [
        ("macro", "f1", sk.f1_score),
        ("macro", "precision", sk.precision_score),
        ("micro", "precision", sk.precision_score),
        ("weighted", "f1", sk.f1_score),
        ("weighted", "recall", sk.recall_score),
    ]
}


def labelled(classes):
    rng = np.random.default_rng(classes)
    y = rng.choice(min(classes, 3), 90, p=[0.7, 0.3] if classes == 2 else [0.5, 0.3, 0.2])
    return y, *(
        np.where(rng.random(90) < right, y, rng.integers(classes, size=90)) for right in (0.6, 0.4)
    )


@cache
def value_and_slopes(key, classes, model):
    """scikit-learn's, for the first or the second model of `labelled`."""
    y, *models = labelled(classes)
    oracle = (BINARY if classes == 2 else BINARY | OF_CLASSES)[key]

    def metric(weight):
        return oracle(y, models[model], sample_weight=weight)

    return metric(None), slopes(metric, np.c_[y, models[model]])


@pytest.mark.parametrize(
    ("key", "classes"), [*((k, 2) for k in BINARY), *((k, 4) for k in OF_CLASSES)]
)
def test_a_paired_variance_of_counts_is_that_of_the_rows_slopes(key, classes):
    y, own, theirs = labelled(classes)
    first, second = (value_and_slopes(key, classes, model) for model in (0, 1))
    value, error = first[0] - second[0], np.linalg.norm(first[1] - second[1])
    template = None if classes == 2 else se.ConfusionMatrix(ignore_label=3)
    # With each row a million times, nothing that allows for few rows is left.
    report = paired(y, own, theirs, 10**6, template)
    found, low, high, _ = report.difference(key, frequency_weights=True)
    assert found == near(value)
    assert (value - low, high - value) == pytest.approx([Z * error / 1000] * 2, rel=1e-5)


def wilson_with(value, variance):
    rows = value * (1 - value) / variance
    return tuple(sorted(np.roots([rows + Z * Z, -2 * rows * value - Z * Z, rows * value * value])))


@pytest.mark.parametrize("key", [*OF_CLASSES, "mcc", "kappa"])
def test_an_interval_of_counts_is_wilsons_with_the_variance_of_the_slopes(key):
    (y, predicted, _), (value, each) = labelled(4), value_and_slopes(key, 4, 0)
    lowest = -1 if key in ("mcc", "kappa") else 0
    ends = wilson_with((value - lowest) / (1 - lowest), ((each / (1 - lowest)) ** 2).sum())
    report = se.ConfusionMatrix(ignore_label=3).evaluate(y, predicted)
    assert report.interval(key) == pytest.approx(lowest + (1 - lowest) * np.array(ends), abs=1e-7)


def test_the_variances_of_average_precision_are_those_of_the_slopes(limits):
    y, *scores = two_models(np.random.default_rng(0), 50, 0.3)
    scores = np.round(scores, 1)
    own, theirs = (
        slopes(lambda w, s=s: sk.average_precision_score(y, s, sample_weight=w), np.c_[y, s])
        for s in scores
    )
    # With each row so many times, nothing that allows for few rows is left.
    report, options = paired(y, *scores, 10**10), {"frequency_weights": True}
    for (low, high), each in (
        (report.difference("average_precision", **options)[1:3], own - theirs),
        (report.model.interval("average_precision", **options), own),
    ):
        assert (high - low) * 1e5 == pytest.approx(2 * Z * np.linalg.norm(each), rel=1e-4)


def test_the_shares_of_a_class_and_the_losses():
    y, score, _ = two_models(np.random.default_rng(0), 80)
    report, classes = (
        report_of(y, score),
        se.MulticlassMetrics(2, top_k=1).evaluate(y, np.c_[1 - score, score]),
    )
    tp, fp, tn, fn = report.tp, report.fp, report.tn, report.fn
    for key, hits, misses in (
        ("fpr", fp, tn),
        ("iou", tp, fp + fn),
        ("predicted_rate", tp + fp, tn + fn),
    ):
        expected = tuple(binomtest(hits, hits + misses).proportion_ci(0.95, "wilson"))
        assert report.interval(key) == classes.interval(f"class/1/{key}") == near(expected)
    assert report.interval("f1") == near([2 * end / (1 + end) for end in report.interval("iou")])
    assert report.interval("gini") == near([2 * end - 1 for end in report.interval("roc_auc")])
    assert classes.interval("top_k_accuracy/1") == near(report.interval("accuracy"))
    assert classes.interval("log_loss") == near(report.interval("log_loss"))
    for key, each in (("brier", (score - y) ** 2), ("log_loss", -np.log(abs(1 - y - score)))):
        step = Z * each.std(ddof=1) / math.sqrt(80) / each.mean()
        assert report.interval(key) == near(each.mean() * np.exp([-step, step]))


TALLIES = (
    "n",
    "total_weight",
    "threshold",
    "tp",
    "fp",
    "tn",
    "fn",
    "support",
    "exact",
    "low",
    "high",
)


@pytest.mark.parametrize(
    ("max_bins", "rows", "is_perfect"),
    [(16, 0, False), (None, 1, False), (None, 3, False), (16, 60, False), (None, 60, True)],
)
def test_every_key_has_an_interval_round_its_value_or_says_why_not(max_bins, rows, is_perfect):
    y, own, theirs = two_models(
        np.random.default_rng(rows), rows, apart=(50 if is_perfect else 1, 0)
    )
    sliced, three = se.Sliced(se.BinaryMetrics(max_bins=max_bins), 1), np.c_[1 - own, own, theirs]
    for report in (
        sliced.evaluate(y, own, key=0),
        sliced.evaluate(y, own, key=np.arange(rows) % 2),
        se.MulticlassMetrics(3, top_k=2, max_bins=max_bins).evaluate(y, three),
        se.MultilabelMetrics(1).evaluate(y[:, None], own[:, None]),
    ):
        for key, value in report.scalars().items():
            last, kind = key.split("/")[-1], type(report)
            is_joint = not key.startswith("class/") and (
                (kind is se.MultilabelReport and key != "accuracy")
                or (
                    kind is se.MulticlassReport
                    and last in ("roc_auc", "average_precision", "brier")
                )
            )
            if last in TALLIES or is_joint or (key.startswith("group_auc") and report.other.n):
                with pytest.raises(ValueError, match=r"estimates nothing|not keep which|other has"):
                    report.interval(key)
                continue
            low, high = report.interval(key)
            assert low - 1e-12 <= value <= high + 1e-12 or math.isnan(low + high), key
            assert rows < 60 or math.isnan(low) == (not math.isfinite(value)), key


def test_a_perfect_model_on_few_rows_is_not_certain():
    report = report_of([0] * 50 + [1] * 5, [0.1] * 50 + [0.9] * 5)
    for key in ("f1", "mcc", "macro/f1", "average_precision", "ks", "balanced_accuracy"):
        assert report.interval(key).low < 0.75 < report.interval(key).high == 1, key


@pytest.mark.parametrize(
    "key", ["average_precision", "ks", "equal_error_rate", "log_loss", "brier"]
)
def test_under_a_cap_an_interval_holds_the_exact_value_at_any_size(key):
    y, score, _ = two_models(np.random.default_rng(0), 2000)
    capped = updated(se.BinaryMetrics(max_bins=16), y, score)
    for _ in range(30):
        capped += capped
    low, high = capped.compute().interval(key)
    assert low < report_of(y, score).scalars(key)[key] < high


def test_equal_states_give_the_same_intervals_and_weights_count_as_rows():
    rng = np.random.default_rng(0)
    columns, weight = two_models(rng, 200), rng.integers(1, 4, 200)
    repeated = np.repeat(columns, weight, axis=1)
    whole, weighted = paired(*repeated), paired(*columns, weight)
    parts = np.array_split(rng.permuted(np.arange(weight.sum())), 7)
    template = se.Paired(se.BinaryMetrics())
    split = sum(
        updated(template.empty(), y, s, baseline=b) for y, s, b in (repeated[:, p] for p in parts)
    )
    split = split.compute()
    for key in ("roc_auc", "average_precision", "accuracy", "f1", "mcc", "ks", "log_loss"):
        expected = whole.model.interval(key)
        assert split.model.interval(key) == expected
        assert weighted.model.interval(key, frequency_weights=True) == near(expected)
        if key != "ks":
            assert split.difference(key) == whole.difference(key)
            assert weighted.difference(key, frequency_weights=True) == near(whole.difference(key))
            assert weighted.difference(key).low < whole.difference(key).low


@pytest.mark.parametrize(
    ("max_bins", "noise", "digits"),
    [(16, 0.01, 15), (16, 50, 1), (256, 0.5, 1), (256, 50, 15), (4096, 0.01, 1), (4096, 0.5, 15)],
)
def test_a_cap_errs_on_the_wide_side(max_bins, noise, digits):
    y, *scores = two_models(np.random.default_rng(0), 20_000, 0.2, (1.5, 1.45), noise)
    scores = np.round(scores, digits).clip(1e-9, 1 - 1e-9)
    exact, capped = (
        paired(y, *scores, None, se.BinaryMetrics(max_bins=m)) for m in (None, max_bins)
    )
    for key in ("roc_auc", "average_precision", "log_loss", "brier"):
        (_, low, high, p_value), (_, least, most, cautious) = (
            r.difference(key) for r in (exact, capped)
        )
        # The rows within a cell can happen to pull the two models a little apart.
        slack = (high - low) / 200
        assert least < low + slack < high - slack < most
        assert cautious >= 0.9 * p_value or cautious < 1e-6
        assert max_bins < 4096 or noise != 0.5 or most - least < 1.6 * (high - low)


def test_the_difference_of_other_rows():
    rng = np.random.default_rng(0)
    now, before = (report_of(*two_models(rng, rows)[:2]) for rows in (300, 200))
    variances = np.square([np.ptp(r.interval("roc_auc", method="delong")) for r in (now, before)])
    student = t(variances.sum() ** 2 / (variances**2 / [299, 199]).sum())
    value, error = now.roc_auc - before.roc_auc, math.sqrt(variances.sum()) / 2 / Z
    ends = value + error * np.array(student.interval(0.95))
    expected = value, *ends, 2 * student.sf(abs(value) / error)
    assert now.difference(before, "roc_auc", method="delong") == pytest.approx(expected, abs=1e-6)
    for key in ("roc_auc", "f1", "mcc", "log_loss", "average_precision", "negative/recall"):
        value, low, high, p_value = now.difference(before, key)
        assert before.difference(now, key) == near((-value, -high, -low, p_value))
        # An interval that allows for a bias can reach past 0 at any confidence.
        _, low, high, _ = now.difference(before, key, max(1 - p_value, 1e-9))
        assert min(abs(low), abs(high)) == near(0) if p_value < 1 else low < 0 < high
        assert now.difference(now, key)[::3] == (0, 1)
    assert now.difference(se.BinaryMetrics().compute(), "f1") == near([math.nan] * 4)
    with pytest.raises(TypeError, match="use Paired"):
        now.difference("f1", before)
    assert now.difference(report_of(1, 0.9, 2), "f1") == near(
        now.difference(report_of(1, 0.9), "f1")
    )


def test_a_few_rows_that_agree_vary_as_much_as_the_other_classs_rows():
    few, many = ClassSpread(mean_square=0, rows=5), ClassSpread(mean_square=0.04, rows=1000)
    raised, unchanged = floored([few, many])
    assert (raised.variance * 5, unchanged) == (near(many.variance * 1000), many)


def test_the_bias_of_average_precision_is_what_half_a_negative_on_top_would_cost():
    y, score = np.array([0, 1, 0, 1, 1]), np.arange(5.0)
    table, plain = ScoreTable(score, score, y, 1 - y), sk.average_precision_score(y, score)
    lower = sk.average_precision_score([*y, 0], [*score, 9], sample_weight=[1] * 5 + [0.5])
    assert average_precision_bias(table, table, plain) == near(plain - lower)


def test_a_precision_of_1_on_one_row_proves_nothing():
    y = np.arange(100) % 2
    assert paired(y, np.ones(100), np.arange(100) == 1).difference("precision").p_value > 0.3


def test_newcombes_published_interval():
    now, before = (report_of([1] * n, np.arange(n) < hits) for hits, n in ((56, 70), (48, 80)))
    assert now.difference(before, "recall")[1:3] == pytest.approx((0.0524, 0.3339), abs=5e-5)


def test_coverage_and_false_alarms_with_rare_positives():
    """A short run of what `benchmarks/coverage.py` measures, and so with wider limits."""
    rows, share = 2000, 0.05
    rng, keys = np.random.default_rng(0), ("roc_auc", "average_precision", "accuracy", "f1", "mcc")
    truth, covers, alarms = report_of(*two_models(rng, 400_000, share)[:2]).scalars(*keys), [], []
    for _ in range(200):
        report = paired(*two_models(rng, rows, share, (1.5, 1.5)))
        ends = [report.model.interval(key) for key in keys]
        covers.append(
            [low <= truth[key] <= high for key, (low, high) in zip(keys, ends, strict=True)]
        )
        alarms.append([report.difference(key).p_value < 0.05 for key in keys])
    assert np.mean(covers, axis=0) == pytest.approx([0.95] * 5, abs=0.04)
    assert np.mean(alarms, axis=0) == pytest.approx([0.05] * 5, abs=0.04)


def test_parts_of_one_report_that_share_rows_have_no_unpaired_difference():
    y, score, key = [1] * 4, [0.9, 0.2, 0.8, 0.7], list("aabb")
    sliced = se.Sliced(se.BinaryMetrics())
    slices, others = (sliced.evaluate(y, score, key=key) for _ in range(2))
    paired = se.Paired(se.BinaryMetrics()).evaluate(y, score, baseline=score[::-1])
    for one, other in [
        (slices["a"], slices.overall),
        (slices.overall, slices["b"]),
        (slices["a"].at(0.3), slices.overall.at(0.3)),
        (slices["a"].negative, slices.overall.negative),
        (paired.model, paired.baseline),
    ]:
        with pytest.raises(ValueError, match="share rows"):
            one.difference(other, "recall")
    assert slices["a"].difference(slices["b"], "recall").value == -0.5
    assert slices["a"].difference(others.overall, "recall").value == -0.25


@pytest.mark.parametrize(
    "wrap",
    [lambda own: own, partial(se.Rolling, size=99), partial(se.TimeWindow, span=60, step=60)],
)
def test_two_models_on_the_same_rows_have_no_unpaired_difference(wrap):
    y, own, theirs = two_models(np.random.default_rng(0), 40)
    binary, classes = (
        wrap(se.Paired(own)) for own in (se.BinaryMetrics(), se.MulticlassMetrics(2))
    )
    more = {"time": 0} if isinstance(binary, se.TimeWindow) else {}
    binary.update(y, own, baseline=theirs, **more)
    classes.update(y, np.c_[1 - own, own], baseline=np.c_[1 - theirs, theirs], **more)
    for accumulator, view in [
        (binary, lambda report: report),
        (binary, lambda report: report.at(0.3)),
        (binary, lambda report: report.at(0.3).negative),
        (classes, lambda report: report.per_class[1]),
        (classes, lambda report: report.per_class[1].at(0.3)),
    ]:
        model, baseline = accumulator.compute().model, accumulator.compute().baseline
        with pytest.raises(ValueError, match=r"share rows.*paired report's own difference\(\)"):
            view(model).difference(view(baseline), "recall")
    # The recalls of two classes rest on different rows.
    model, plain = binary.compute().model, report_of(y, own)
    expected = plain.positive.difference(plain.negative, "recall")
    assert model.positive.difference(model.negative, "recall") == expected


@pytest.mark.parametrize("key", ["log_loss", "brier"])
@pytest.mark.parametrize("logits", [False, True])
def test_a_paired_loss_is_the_mean_of_each_rows_difference(key, logits):
    y, *scores = two_models(np.random.default_rng(0), 3000, 0.3)
    own, theirs = (-np.log(abs(1 - y - s)) if key == "log_loss" else (s - y) ** 2 for s in scores)
    expected = ttest_rel(own, theirs)
    report = paired(
        y, *(logit(scores) if logits else scores), None, se.BinaryMetrics(logits=logits)
    )
    value, *ends, _ = report.difference(key)
    assert value == near((own - theirs).mean())
    assert np.array(ends) - value == pytest.approx(
        expected.confidence_interval() - value * np.ones(2), rel=0.01
    )
    assert paired(y, scores[0], scores[0]).difference(key) == (0, 0, 0, 1)


@pytest.mark.parametrize("rows", [8, 30, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_paired_interval_reaches_0_at_its_p_value(rows, is_weighted):
    rng = np.random.default_rng(rows)
    for _ in range(5):
        columns = two_models(rng, rows, apart=(2, 0.5))
        report = paired(*columns, rng.lognormal(size=rows) if is_weighted else None)
        for key in (
            "roc_auc",
            "average_precision",
            "log_loss",
            "brier",
            "accuracy",
            "recall",
            "f1",
        ):
            value, low, high, p_value = report.difference(key)
            assert math.isnan(p_value) or low <= value <= high, key
            assert (low > 0 or high < 0) == (p_value < 0.05), key
            if 0.001 < p_value < 0.99:
                ends = report.difference(key, 1 - p_value)[1:3]
                assert min(map(abs, ends)) == pytest.approx(0, abs=1e-7), key


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision", "log_loss", "f1", "mcc"])
def test_four_rows_never_tell_two_models_apart(metric):
    rng = np.random.default_rng(0)
    for _ in range(60):
        scores, weight = rng.random((2, 4)), rng.choice([None, 1]) and rng.lognormal(0, 5, 4)
        report = se.Paired(se.BinaryMetrics()).evaluate(
            [0, 0, 1, 1], scores[0], baseline=scores[1], sample_weight=weight
        )
        _, low, high, p_value = report.difference(metric)
        # The last three are NaN where there is no test, which is no evidence either.
        assert [p_value < 0.1249, low > 0, high < 0] == [False] * 3
