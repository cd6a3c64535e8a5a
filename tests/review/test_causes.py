"""Which of several incidents stands for their one cause, on incidents that are made by hand."""

from dataclasses import replace

import numpy as np
import pytest

import streameval as se
from streameval._review.causes import one_per_cause
from streameval._review.checks.placing import all_placed
from streameval._review.findings import Incident
from streameval._review.search.stretches import Stretch
from tests.review.simulated import binary, daily

# This has four slices and 21 days.
TIMELINE = se.review(binary(rows=5).into(daily()))._checks.timelines[0].timeline


def incident(kind, metric, key, start, stop=21, evidence=3, **details):
    when = TIMELINE.when(start, stop, is_lasting=stop == 21)
    return Incident(kind, metric, key, when=when, evidence=evidence, details=details)


@pytest.mark.parametrize(("evidence", "start"), [(2.9, 12), (3.1, 10)])
def test_a_measure_that_is_twice_as_clear_gives_the_date(evidence, start):
    faint = incident("fall", "roc_auc", "FR", 12, evidence=1.5)
    fall = replace(faint, redated=lambda when: replace(faint, when=when))
    (kept,) = one_per_cause([incident("drift", "psi", "FR", 10, evidence=evidence), fall], 4)
    assert (kept.metric, kept.when) == ("roc_auc", TIMELINE.when(start, 21, True))


@pytest.mark.parametrize(("is_surely_worse", "kind"), [(True, "fall"), (False, "drift")])
def test_an_early_fall_and_the_shift_that_ends_it_are_one_change(is_surely_worse, kind):
    early = incident("fall", "recall", "FR", 0, 10, is_surely_worse=is_surely_worse)
    (kept,) = one_per_cause([early, incident("drift", "psi", "FR", 10)], 4)
    assert kept.kind == kind


@pytest.mark.parametrize(("evidence", "expected"), [(1.9, ["FR"]), (2.1, [None, "FR"])])
def test_one_slice_explains_only_a_faint_change_of_the_whole(evidence, expected):
    whole = incident("drift", "psi", None, 10, evidence=evidence)
    kept = one_per_cause([whole, incident("fall", "roc_auc", "FR", 10)], 4)
    assert [each.slice for each in kept] == expected


@pytest.mark.parametrize(
    ("starts", "expected"), [((10, 10, 11), [None]), ((10, 10, 15), ["DE", "FR", "UK"])]
)
def test_what_begins_in_over_half_of_the_slices_at_once_is_the_whole_models(starts, expected):
    stretches = [
        Stretch(0, at, start, 21, True, -1, 3, np.arange(21) < start)
        for at, start in enumerate(starts)
    ]
    found = all_placed(TIMELINE, "fall", "roc_auc", stretches)
    assert [each.slice for each, _ in found] == expected
