"""What the review finds in the metrics, with the slice and the start, and how it says so."""

from functools import cache

import numpy as np
import pytest

import streameval as se
from tests.review.simulated import ANIMALS, DAY, START, animals, binary, daily, harm, told

FALL = {"apart": harm(0.6, 2, "FR", 12)}


def texts(review):
    return " ".join(finding.text for finding in review.findings)


HEALTHY = {
    "every day alike": {},
    "base rates differ": {"rate": harm(0.05, 0.2, "FR"), "shift": harm(-1.56, 0, "FR")},
    "slow weekends": {"kept": lambda key, day: np.where(day % 7 >= 5, 0.3, 1)},
    "days differ": {
        "apart": lambda key, day: 2 + 0.1 * np.sin(day * day),
        "rate": lambda key, day: 0.2 + 0.03 * np.cos(day * day),
    },
}


@pytest.mark.parametrize("month", HEALTHY)
def test_a_healthy_month_is_clear(month):
    review = se.review(binary(**HEALTHY[month]).into(daily()))
    assert (review.verdict, review.findings, review.unchecked) == ("clear", (), ())
    assert "of each slice over 21 periods" in str(review)


# Each has the harms, the findings, and some of their words.
INCIDENTS = {
    "AUC": (FALL, [("fall", "FR", 12, None)], "Slice FR has been worse since 2026-03-14: AUC 0.6"),
    "recall": ({"shift": harm(-2, 0, "FR", 12)}, [("fall", "FR", 12, None)], "recall 0.2"),
    "precision": ({"shift": harm(2, 0, "FR", 12)}, [("fall", "FR", 12, None)], "precision 0.4"),
    "no recall for a week": (
        {"shift": harm(-20, 0, None, 7, 14)},
        [("fall", None, 7, 13)],
        "The model was worse from 2026-03-09 to 2026-03-15: recall 0.000",
    ),
    "one slice twice": (
        {"apart": harm(0.5, harm(0.5, 2, "FR", 5, 9), "FR", 15)},
        [("fall", "FR", 15, None), ("fall", "FR", 5, 8)],
        "at other times",
    ),
    "two slices": (
        {"apart": harm(0.3, harm(0.8, 2, "UK", 8), "FR", 15)},
        [("fall", "FR", 15, None), ("fall", "UK", 8, None)],
        "Slice UK has been worse since 2026-03-10",
    ),
    "the whole, then a slice": (
        {"apart": harm(0, harm(1.3, 2, None, 9), "FR", 16)},
        [("fall", None, 9, None), ("fall", "FR", 16, None)],
        "The model has been worse since 2026-03-11",
    ),
    "a thin last day": (
        FALL | {"kept": harm(0.01, 1, None, 20)},
        [("fall", "FR", 12, None)],
        "has been worse",
    ),
    "base rate": (
        {"rate": harm(0.5, 0.2, "FR", 12)},
        [("base_rate", "FR", 12, None)],
        "The share of positives in slice FR has been higher since 2026-03-14",
    ),
    "one class": (
        {"rate": harm(0, 0.2, "FR")},
        [("one_class", "FR", None, None)],
        "Every row in slice FR is negative",
    ),
    "a silent slice": (
        {"kept": harm(0, 1, "FR", 12)},
        [("rows_stopped", "FR", 12, None)],
        "No rows have come in slice FR since 2026-03-14.",
    ),
    "an outage": (
        {"kept": harm(0, 1, None, 9, 11)},
        [("rows_stopped", None, 9, 10)],
        "No rows came from 2026-03-11 to 2026-03-12.",
    ),
    "few rows": ({"kept": harm(0.2, 1, None, 14)}, [("rows_stopped", None, 14, None)], " a day, "),
    "always weak": ({"apart": harm(0, 2, "FR")}, [("weak_slice", "FR", None, None)], "the rest"),
    "chance": ({"apart": 0}, [("chance", None, None, None)], "not clearly better than chance"),
    "inverted": ({"apart": -2}, [("chance", None, None, None)], "is worse than chance"),
}


@pytest.mark.parametrize("incident", INCIDENTS)
def test_each_cause_is_one_finding(incident):
    harms, findings, words = INCIDENTS[incident]
    review = se.review(binary(**harms).into(daily()))
    assert (review.verdict, told(review)) == ("attention", findings)
    assert words in texts(review)


def test_a_finding_has_the_exact_values_of_its_rows():
    rows = binary(**FALL)
    (finding,) = se.review(rows.into(daily())).findings
    is_after = rows.time >= START + 12 * DAY
    value, expected = (
        rows.where((rows.key == "FR") & own).into(se.BinaryMetrics()).compute().roc_auc
        for own in (is_after, ~is_after)
    )
    assert (finding.metric, finding.value, finding.expected) == ("roc_auc", value, expected)


def test_scores_that_grow_overconfident_are_found_though_auc_and_recall_stay():
    rows = binary()
    stretched = 1 / (
        1 + (1 / rows.score - 1) ** harm(3, 1, "FR", 12 * DAY)(rows.key, rows.time - START)
    )
    review = se.review(rows._replace(score=stretched).into(daily()))
    assert told(review) == [("calibration", "FR", 12, None)]


@pytest.mark.parametrize("way", ["weights", "cap", "counts", "predicted labels", "two labels"])
def test_a_fall_is_found_however_the_rows_are_counted(way):
    rows, other = binary(**FALL), binary(seed=1)
    both = rows._replace(y=np.c_[rows.y, other.y], score=np.c_[rows.score, other.score])
    accumulator = {
        "weights": lambda: rows.into(daily(), sample_weight=np.where(rows.y, 1, 20)),
        "cap": lambda: rows.into(daily(se.BinaryMetrics(max_bins=32))),
        "counts": lambda: rows.into(daily(se.BinaryMetrics(ranking=False))),
        "predicted labels": lambda: rows._replace(score=1 * (rows.score > 0.5)).into(
            daily(se.ConfusionMatrix())
        ),
        "two labels": lambda: both.into(daily(se.MultilabelMetrics(["fraud", "spam"]))),
    }[way]()
    review = se.review(accumulator)
    assert set(told(review)) == {("fall", "FR", 12, None)}
    assert ("for class fraud" in texts(review)) == (way == "two labels")


def test_a_weighted_slice_at_chance():
    rows = binary(3, apart=harm(0, 2, "FR"))
    sliced = rows.into(se.Sliced(se.BinaryMetrics()), sample_weight=np.where(rows.y, 0.01, 0.5))
    assert told(se.review(sliced)) == [("weak_slice", "FR", None, None)]


def test_one_label_of_several_at_chance():
    good, bad = binary(2), binary(2, apart=0, seed=1)
    metrics = se.MultilabelMetrics(["fraud", "spam"])
    metrics.update(np.c_[good.y, bad.y], np.c_[good.score, bad.score])
    assert [(own.kind, own.label) for own in se.review(metrics).findings] == [("chance", "spam")]


def test_a_class_that_falls_names_what_it_is_mistaken_for():
    template = se.MulticlassMetrics(ANIMALS, ranking=False)
    assert se.review(animals().into(daily(template))).verdict == "clear"
    review = se.review(animals(taken_for_dog=harm(0.9, 0, "FR", 12)).into(daily(template)))
    assert (told(review)[0], review.findings[0].label) == (("fall", "FR", 12, None), "cat")
    assert review.findings[0].text.endswith("are mistaken for dog.")


def test_a_class_that_has_collapsed_or_is_never_predicted():
    rows = animals(2, taken_for_dog=harm(1, 0))
    predicted = np.array(["bird", "dog", "dog", "fish"])[rows.score.argmax(1)]
    for kind, accumulator in {
        "collapsed_class": rows.into(se.MulticlassMetrics(ANIMALS)),
        "never_predicted": rows._replace(score=predicted).into(se.ConfusionMatrix()),
    }.items():
        (finding,) = se.review(accumulator).findings
        assert (finding.kind, finding.label) == (kind, "cat")
        assert finding.text.endswith("are mistaken for dog.")


@pytest.mark.parametrize("region", [None, "FR"])
def test_a_model_behind_its_baseline(region):
    rows, good = binary(3, apart=harm(1.6, 2, region)), binary(3)
    review = se.review(rows.into(se.Sliced(se.Paired(se.BinaryMetrics())), baseline=good.score))
    assert ("behind_baseline", region, None, None) in told(review)
    assert {finding.slice for finding in review.findings} == {region}
    ahead = good.into(se.Sliced(se.Paired(se.BinaryMetrics())), baseline=rows.score)
    assert se.review(ahead).verdict == "clear"


def test_a_model_that_is_ahead_in_auc_and_flags_nothing():
    rows = binary(3)
    timid = rows._replace(score=rows.score / 3)
    paired = timid.into(se.Paired(se.BinaryMetrics()), baseline=binary(3, apart=1).score)
    (finding,) = se.review(paired).findings
    assert (finding.metric, finding.value) == ("recall", 0)
    assert "threshold" in finding.text


REFERENCES = {
    "report": lambda rows: rows.into(se.BinaryMetrics()).compute(),
    "sliced": lambda rows: rows.into(se.Sliced(se.BinaryMetrics())),
    "periods": lambda rows: rows.into(daily()),
    "report of periods": lambda rows: rows.into(daily()).compute(),
    "other threshold": lambda rows: rows.into(daily(se.BinaryMetrics(threshold=0.2))),
    "other weights": lambda rows: rows.into(daily(), sample_weight=np.full(len(rows.y), 0.01)),
    "counts": lambda rows: rows.into(se.BinaryMetrics(ranking=False)),
}


@cache
def good_and_bad_weeks():
    """Without a reference, nothing shows that the second is bad."""
    good, bad = (binary(7, apart=apart).into(daily()) for apart in (2, 1))
    assert se.review(bad).verdict == "clear"
    return good, bad


@pytest.mark.parametrize("form", REFERENCES)
def test_a_window_that_is_all_equally_bad_is_worse_than_its_reference(form):
    reference, (good, bad) = REFERENCES[form](binary(7, seed=1)), good_and_bad_weeks()
    assert se.review(good, reference=reference).verdict == "clear"
    ((kind, *place),) = told(review := se.review(bad, reference=reference))
    assert (kind in ("below_reference", "below_estimate"), place) == (True, [None, 0, None])
    assert "since 2026-03-02 or before" in texts(review)


def test_each_slice_is_held_to_its_own_reference():
    weak = binary(7, apart=harm(1.2, 2, "FR")).into(se.Sliced(se.BinaryMetrics()))
    assert [own.slice for own in se.review(weak, reference=binary(7).into(daily())).findings] == [
        "FR"
    ]
    as_weak = binary(7, seed=1, apart=harm(1.2, 2, "FR")).into(daily())
    assert se.review(weak, reference=as_weak).verdict == "clear"


def test_labels_that_no_longer_follow_the_scores_are_below_the_estimate():
    rows, rng = binary(), np.random.default_rng(0)
    is_hit = (rows.time > START + 12 * DAY) & (rng.random(len(rows.y)) < 0.5)
    changed = rows._replace(y=np.where(is_hit, rng.permutation(rows.y), rows.y))
    review = se.review(changed.into(daily()), reference=binary(7, seed=1).into(daily()))
    assert told(review) == [("below_estimate", None, 12, None)]
    assert "what a score means has changed" in texts(review)


@pytest.mark.parametrize("has_reference", [False, True])
def test_drift_without_labels(has_reference):
    scores = binary(shift=harm(1.5, 0, "FR", 12)).into(daily(se.ScoreDistribution()))
    review = se.review(scores, reference=binary(7, seed=1).into(daily()) if has_reference else None)
    assert told(review) == [("drift", "FR", 12, None)]
    assert "There are no labels" in review.unchecked[0]


def test_drift_from_a_reference_comes_with_an_estimate():
    scores = binary(3, shift=1.5).into(se.ScoreDistribution())
    (finding,) = se.review(scores, reference=binary(3, seed=1).into(daily())).findings
    assert (finding.kind, "They suggest an AUC of 0." in finding.text) == ("drift", True)


def test_a_reference_of_other_labels_judges_nothing():
    rows = binary(1)
    both = rows._replace(y=np.c_[rows.y, rows.y], score=np.c_[rows.score, rows.score])
    own, other = (both.into(se.MultilabelMetrics(list(names))) for names in ("ab", "cd"))
    assert se.review(own, reference=other).verdict == "incomplete"


def test_a_reference_of_one_class_gives_no_estimate():
    rows = binary(3)
    reference = rows.where(rows.y == 0).into(se.BinaryMetrics())
    assert "nan" not in texts(se.review(rows.into(se.BinaryMetrics()), reference=reference))


def test_what_a_reference_cannot_judge_is_told():
    rows = binary(3)

    def reviewed(reference):
        review = se.review(rows.into(daily()), reference=reference)
        return review.verdict, " ".join(review.unchecked)

    for reference, verdict, words in (
        (rows.into(se.BinaryMetrics()), "clear", "The reference has no slices"),
        (rows.where(rows.key != "FR").into(daily()), "clear", "lacks 1 of 4 slices"),
        (rows.into(daily(se.ScoreDistribution())), "clear", "no AUC or recall"),
        (rows.into(se.BinaryMetrics(ranking=False, threshold=0.1)), "incomplete", "no AUC or"),
        (rows.where(slice(5)).into(se.BinaryMetrics()), "incomplete", "only 5 rows"),
    ):
        found, unchecked = reviewed(reference)
        assert (found, words in unchecked) == (verdict, True), unchecked


def test_a_flood_of_rows_in_a_hard_slice_lowers_the_whole():
    kept = harm(1, harm(0.02, 0.1, "FR"), "FR", 14)
    rows = binary(rows=6000, shift=harm(-3, 0, "FR"), kept=kept)
    found = se.review(rows.into(daily()))
    assert ("fall", None, 14, None) in told(found)
    assert "their mix has changed" in str(found)


def test_a_collapse_is_told_however_much_the_periods_swing():
    swings = np.random.default_rng(1).uniform(1, 3, 21)
    rows = binary(apart=harm(0, lambda _, day: swings[day.astype(int)], None, 15, 18))
    assert ("fall", None, 15, 17) in told(se.review(rows.into(daily())))


def test_first_periods_that_are_as_the_reference_are_not_blamed():
    rows, reference = binary(apart=harm(3, 2, "FR", 10)), binary(seed=1).into(daily())
    assert ("fall", "FR", 0, 9) in told(se.review(rows.into(daily())))
    found = se.review(rows.into(daily()), reference=reference)
    assert "fall" not in {finding.kind for finding in found.findings}


def test_a_finding_that_another_measure_dates_has_the_value_of_those_periods():
    # With this seed, precision alone would put the start on another day.
    days = binary(rows=100, seed=12, shift=harm(2.5, 0, "FR", 12)).into(daily())
    review = se.review(days)
    assert told(review) == [("fall", "FR", 12, None)]
    since = days.compute().between(review.findings[0].start).overall["FR"]
    assert review.findings[0].value == pytest.approx(since.precision)
