"""The page's numbers and their order, read from its HTML without a browser."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import streameval as se
from streameval._page import live
from tests.review.simulated import ANIMALS, animals, binary, harm


@pytest.fixture
def page_of(need):
    need("jinja2")
    return lambda accumulator, **options: se.review(accumulator, **options).to_html()


def first_column(page, headings):
    """The names of the rows in the table whose headings start with those."""
    start = page.index("<thead><tr>" + "".join(f"<th>{name}</th>" for name in headings))
    return re.findall(r"^<tr><th>(.*?)</th>", page[start : page.index("</table>", start)], re.M)


def test_what_binning_can_move_is_rounded_up(page_of):
    metrics = binary(1).into(se.BinaryMetrics(max_bins=16))
    report = metrics.compute()
    most = np.abs(np.subtract(report.roc_auc_bounds, report.roc_auc)).max()
    shown = float(re.search(r"Binning moves it by under ([\d.]+)", page_of(metrics))[1])
    assert most < shown <= 2 * most


def test_the_worst_class_comes_first_and_an_unused_one_last(page_of):
    matrix = se.ConfusionMatrix(list("abcd"))
    matrix.update(list("bbbbccdd"), list("bbbbcbdd"))
    classes = page_of(matrix).partition('data-name="Classes"')[2]
    assert first_column(classes, ["class", "support"]) == list("cbda")


def test_the_classes_that_drifted_most_come_first(page_of):
    now, before = (
        rows.into(se.MulticlassMetrics(ANIMALS))
        for rows in (animals(1, taken_for_dog=harm(1, 0)), animals(1, seed=1))
    )
    order = first_column(page_of(now, reference=before), ["class", "drift/psi"])
    assert sorted(order[:2]) == ["cat", "dog"]


def test_a_slow_page_is_drawn_for_at_most_a_fifth_of_the_time(monkeypatch):
    clock, drawn = SimpleNamespace(now=0), []

    def draw():
        drawn.append(clock.now)
        clock.now += 2

    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    page = live.Throttled(draw)
    for clock.now in (0, 3, 9, 10):
        page()
    assert drawn == [0, 10]
