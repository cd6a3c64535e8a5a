"""A report of every kind, and the views inside each."""

from collections.abc import Mapping

import numpy as np

import streameval as se


def whole_reports():
    rng = np.random.default_rng(0)
    rows = rng.dirichlet([1, 1, 1], 60)
    score, other, classes = rows[:, 0], rows[:, 1], rng.integers(3, size=60)
    y, marks = rng.random(60) < score, rng.random((60, 3)) < rows
    weights = {"sample_weight": rng.integers(1, 4, 60) / 2}
    key, group, time = ["a", "b"] * 30, np.arange(60) // 4, np.arange(60) * 2000

    tasks = {"matrix": (se.ConfusionMatrix(), classes, rows.argmax(1), rows.argmin(1))}
    variants = {
        "": ({}, 1),
        " capped": ({"max_bins": 16}, 1),
        " off scale": ({}, 100),
        " counts": ({"ranking": False}, 1),
        " counts off scale": ({"ranking": False}, 100),
    }
    for name, (own, scale) in variants.items():
        tasks["binary" + name] = se.BinaryMetrics(**own), y, score * scale, other
        tasks["multilabel" + name] = se.MultilabelMetrics(3, **own), marks, rows * scale, None
        multiclass = se.MulticlassMetrics(3, top_k=2, one_vs_one="ranking" not in own, **own)
        tasks["multiclass" + name] = multiclass, classes, rows * scale, rows[::-1]

    reports = {}
    for name, (task, *given, baseline) in tasks.items():
        reports[name] = task.evaluate(*given, **weights)
        reports["sliced " + name] = se.Sliced(task).evaluate(*given, key=key)
        if baseline is not None:
            reports["paired " + name] = se.Paired(task).evaluate(*given, baseline=baseline)
            reports["grouped " + name] = se.Grouped(task).evaluate(*given, group=group)
    binary = se.BinaryMetrics()
    reports["grouped pair"] = se.Grouped(se.Paired(binary)).evaluate(
        y, score, baseline=other, group=group, **weights
    )
    reports["sliced groups"] = se.Sliced(se.Grouped(binary)).evaluate(
        y, score, key=key, group=group
    )
    reports["slices by column"] = (
        se.Sliced(se.BinaryMetrics(ranking=False))
        .evaluate(y, score, key={"k": key, "c": classes})
        .by("k")
    )
    reports["periods"] = se.Periods(binary, "1d").evaluate(y, score, time=time)
    reports["sliced scores"] = se.Sliced(se.ScoreDistribution()).evaluate(score, key=key)
    for name, scale in (("", 1), (" off scale", 100)):
        scores = reports["scores" + name] = se.ScoreDistribution().evaluate(other * scale)
        reports["estimate" + name] = scores.estimate(reports["binary" + name])
    reports["class scores"] = se.ScoreDistribution(classes=3).evaluate(rows)
    reports["class estimate"] = reports["class scores"].estimate(reports["multiclass"])
    for name, own in (("", {}), (" counts", {"ranking": False})):
        followed = se.BinaryMetrics(**own)
        for event in zip(y.tolist(), (score * 2).tolist(), strict=True):
            followed.update(*event)
            reports["followed" + name] = followed.compute()
    return reports


def views_in(name, view, may_move=True):
    """The view and one of each kind inside it, each with the path that leads to it."""
    yield name, view
    inside = ["positive", "negative", "macro", "micro", "samples", "overall", "model", "baseline"]
    parts = {own: getattr(view, own) for own in inside if hasattr(view, own)}
    for each in (view, getattr(view, "per_class", None)):
        if isinstance(each, Mapping):
            parts["first"] = next(iter(each.values()))
    for own, part in parts.items():
        yield from views_in(f"{name}.{own}", part, may_move)
    if may_move and hasattr(view, "at") and not isinstance(view, Mapping):
        yield from views_in(f"{name}.at", view.at(0.3), may_move=False)
