"""The pictures, drawn by the real matplotlib."""

import io

import numpy as np
import pytest
from scipy.ndimage import maximum_filter

import streameval as se
from tests.streams import report_of, updated
from tests.tasks import TASKS, in_one_process, run_docstrings, run_documented

RANKED = ("gains", "roc", "pr", "calibration", "scores", "thresholds")
TIED = [0, 0, 1, 1, 0, 1], [0.1, 0.4, 0.4, 0.4, 0.6, 0.8]


@pytest.fixture
def plot(need):
    need("matplotlib").use("agg")
    yield need("streameval.plot")
    need("matplotlib.pyplot").close("all")


def pixels(ax):
    ax.figure.canvas.draw()
    return np.array(ax.figure.canvas.buffer_rgba(), int)


def test_roc_has_slopes_the_operating_point_and_chance(plot):
    report = report_of(*TIED)
    curve, point, chance = plot.roc(report).lines
    assert np.trapezoid(curve.get_ydata(), curve.get_xdata()) == pytest.approx(report.roc_auc)
    assert (curve.get_drawstyle(), curve.get_label()) == ("default", "AUC 0.6667")
    assert point.get_xydata().tolist() == [[report.fpr, report.recall]]
    assert chance.get_xydata().tolist() == [[0, 0], [1, 1]]


def test_the_area_under_the_drawn_steps_is_the_average_precision(plot):
    report = report_of(*TIED)
    curve, chance, point = plot.pr(report).lines
    x, y = curve.get_path().vertices.T
    assert np.trapezoid(y, x) == pytest.approx(report.average_precision)
    assert list(chance.get_ydata()) == [0.5, 0.5]
    assert point.get_xydata().tolist() == [[report.recall, report.precision]]


def test_gains_and_two_models(plot):
    y, score = TIED
    paired = se.Paired(se.BinaryMetrics())
    report = paired.evaluate(y, score, baseline=score[::-1])
    model, baseline, _ = plot.gains(report).lines
    assert (model.get_label(), baseline.get_label()) == ("model", "baseline")
    np.testing.assert_allclose(
        model.get_xydata().T, [np.array([0, 1, 2, 5, 6]) / 6, [0, 1 / 3, 1 / 3, 1, 1]]
    )
    window = updated(se.TimeWindow(paired, 60, 60), y, score, baseline=score[::-1], time=0)
    for metric, (value, *ends) in (
        ("roc_auc", report.difference("roc_auc")[:3]),
        ("baseline/f1", (report.baseline.f1, *report.baseline.interval("f1"))),
    ):
        ax = plot.history(window, metric)
        assert list(ax.lines[0].get_ydata()) == [value]
        assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == set(ends)


def test_thresholds_show_what_at_gives(plot):
    report = report_of(*TIED)
    for line in plot.thresholds(report).lines[:3]:
        x, y = line.get_path().vertices.T
        for threshold in (0.2, 0.5, 0.7):
            assert np.interp(threshold, x, y) == getattr(
                report.at(threshold), line.get_label().lower()
            )


def test_scores_are_each_classs_histogram(plot):
    rng = np.random.default_rng(0)
    y, score = rng.integers(2, size=50_000), rng.random(50_000)
    for max_bins, tolerance in ((None, 1e-12), (256, 0.003)):
        shares, edges, _ = plot.scores(report_of(y, score, max_bins=max_bins)).patches[0].get_data()
        expected = np.histogram(score[y == 1], edges)[0] / y.sum()
        assert shares == pytest.approx(expected, abs=tolerance)


def test_a_score_on_an_edge_is_in_the_bar_above_and_an_absent_class_has_no_bars(plot):
    positives, _, negatives, _ = plot.scores(report_of([1] * 3, [0, 0.5, 1]), bins=2).patches
    assert positives.get_data().values == pytest.approx([1 / 3, 2 / 3])
    assert negatives.get_data().values.tolist() == [0, 0]


def test_calibration_has_the_scores_across_and_the_share_of_positives_up(plot):
    curve, _ = plot.calibration(report_of(*TIED), bins=2).lines
    np.testing.assert_allclose(curve.get_xydata(), [[0.325, 0.5], [0.7, 0.5]])


def test_a_cell_is_shaded_by_its_share_of_the_true_class(plot):
    report = updated(se.ConfusionMatrix(), list("aaaab"), list("aaabb")).compute()
    ink = 1 - np.array(plot.confusion_matrix(report).images[0].get_array()[..., 0])
    np.testing.assert_allclose(ink / ink.max(), [[0.75, 0.25], [0, 1]], atol=1e-6)


def test_history_draws_the_listed_slices(plot):
    window = se.TimeWindow(se.Sliced(se.BinaryMetrics()), 60, 60)
    window.update([1, 1, 1], [0.9, 0.9, 0.1], key=["FR", "US", "US"], time=0)
    lines = plot.history(window, "recall", keys=["US", "FR"]).lines
    assert [(line.get_label(), *line.get_ydata()) for line in lines] == [("FR", 1), ("US", 0.5)]


def test_thinning_keeps_the_ends_and_every_spike(plot, need):
    x, y = np.arange(100_000.0), np.zeros(100_000)
    y[1234], y[56_789] = 1, -1
    kept, _ = need("streameval.plot._canvas").thinned(x, y)
    assert {0, 1234, 56_789, 99_999} < set(kept)
    assert len(kept) < 17_000


def test_matrices_with_other_classes_share_cells(plot):
    old = updated(se.ConfusionMatrix(), list("aab"), list("abb")).compute()
    new = updated(se.ConfusionMatrix(), list("ccc"), list("cca")).compute()
    ax = plot.confusion_matrix({"old": old, "new": new})
    cells = {text.get_position(): text.get_text() for text in ax.texts if text.get_text() != "0"}
    assert cells == {
        (-0.25, 0): "1",
        (0.75, 0): "1",
        (0.75, 1): "1",
        (0.25, 2): "1",
        (2.25, 2): "2",
    }
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]


def test_history_has_each_panes_value_and_interval(plot):
    window = se.TimeWindow(se.Sliced(se.BinaryMetrics()), "3m", "1m")
    for time in (0, 120):
        window.update(*TIED, key="FR", time=time)
    report = report_of(*TIED)
    for ax in (
        plot.history(window, "recall"),
        plot.history(window.history(), "recall", keys=["FR"]),
    ):
        assert ax.lines[0].get_ydata() == pytest.approx([1 / 3, np.nan, 1 / 3], nan_ok=True)
        assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == set(
            report.interval("recall")
        )
    window.update(1, 0.5, key="FR", time=0, sample_weight=9)
    weighted = report_of(
        *(np.append(*both) for both in zip(TIED, (1, 0.5), strict=True)), [1] * len(TIED[0]) + [9]
    )
    for options in ({}, {"frequency_weights": True}):
        band = plot.history(window, "recall", **options).collections[0].get_paths()[0]
        assert set(band.vertices[:, 1]) == set(weighted.interval("recall", **options))
    with pytest.raises(ValueError, match="metric is 'auc'"):
        plot.history(window, "auc")


@pytest.mark.parametrize("name", ["roc", "pr", "thresholds"])
def test_thinning_changes_no_picture(plot, need, monkeypatch, name):
    rng = np.random.default_rng(0)
    y = rng.random(300_000) < 0.02
    report = report_of(y, y + rng.normal(size=300_000), logits=True)
    thin = getattr(plot, name)(report)
    monkeypatch.setattr(need("streameval.plot._canvas"), "COLUMNS", 10**9)
    whole = getattr(plot, name)(report)
    assert len(thin.lines[0].get_xdata()) < 17_000 < 300_000 <= len(whole.lines[0].get_xdata())
    for ax in (thin, whole):
        ax.get_legend().remove()
    darkness = [255 - pixels(ax).min(axis=2) for ax in (thin, whole)]
    for own, other in (darkness, darkness[::-1]):  # All ink has ink within a pixel of it.
        assert (maximum_filter(other, size=3) > own - 64).all()


@pytest.mark.parametrize("name", [*RANKED, "confusion_matrix", "history"])
def test_names_stay_text(plot, need, name):
    names = ["$5 to $9", r"$\nonsense{$", "_hidden", "\ud800"]
    window = updated(se.TimeWindow(se.ConfusionMatrix(), 1, 1), names, names, time=0)
    given = {"history": window, "confusion_matrix": window.compute()}.get(name, report_of(*TIED))
    options = {"metric": "f1"} if name == "history" else {}
    ax, svg = getattr(plot, name)(dict.fromkeys(names, given), **options), io.StringIO()
    with need("matplotlib").rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert all(text in svg.getvalue() for text in names[:3])


@pytest.mark.parametrize("name", [*RANKED, "confusion_matrix"])
def test_every_report_draws_on_the_given_axes(plot, need, name):
    reports = [
        se.BinaryMetrics().compute(),
        report_of(1, 0.5),
        report_of([0, 1], [300, 850], [0.5, 2], threshold=600),
        updated(se.MulticlassMetrics(2, logits=True), [0, 1], [[0, -np.inf], [0, 1]]).compute(),
        in_one_process(*TASKS["window of slices"]).compute(),
        in_one_process(*TASKS["multilabel"]).compute().per_class,
    ]
    for report in reports:
        ax = need("matplotlib.figure").Figure().subplots()
        assert getattr(plot, name)(report, ax=ax) is ax
        ax.figure.savefig(io.BytesIO(), dpi=30)
    with pytest.raises(TypeError, match="Pass what compute"):
        getattr(plot, name)(se.BinaryMetrics())


def test_the_manual(plot, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_documented("Plots", "decisions.md", old=report_of(*TIED), new=report_of([0, 1], [0, 1]))
    assert (tmp_path / "curves.png").stat().st_size > 1000


def test_the_docstrings_examples(need, plot):
    for name in ("_curves", "_history", "_matrix", "_scores"):
        run_docstrings(need(f"streameval.plot.{name}"))


def two_days(template, **columns):
    periods = se.Periods(template, "1d", timezone="America/New_York")
    for day in ("2026-03-07", "2026-03-10"):
        periods.update(*TIED, time=day, **columns)
    return periods


def test_the_history_of_periods_is_in_their_zone_and_has_their_gaps(plot):
    periods = two_days(se.Sliced(se.BinaryMetrics()), key="FR")
    starts = np.array(["2026-03-07T05", "2026-03-08T05", "2026-03-10T04"], "M8[us]")
    for given, keys in ((periods, None), (periods.compute(), ["FR"]), ({"v1": periods}, None)):
        ax = plot.history(given, "recall", keys=keys)
        assert list(ax.lines[0].get_xdata()) == list(starts)
        assert ax.lines[0].get_ydata() == pytest.approx([1 / 3, np.nan, 1 / 3], nan_ok=True)
        assert ax.get_xlabel() == "Time (America/New_York)"
    assert not len(plot.history(periods.empty()).lines[0].get_xdata())


@pytest.mark.parametrize("name", [*RANKED, "confusion_matrix"])
def test_periods_are_overlaid_under_their_names(plot, name):
    report, draw = two_days(se.BinaryMetrics()).compute(), getattr(plot, name)
    by_name = {day: report[day] for day in ("2026-03-07", "2026-03-10")}
    assert np.array_equal(pixels(draw(report)), pixels(draw(by_name)))
