"""How memory and time grow with the stream."""

import tracemalloc

import numpy as np

import streameval as se
from benchmarks.bulk import BATCH, streamed
from benchmarks.harness import Contender, Result, batches, check, exact_auc, growth, predictions


def _traced(stream):
    """The final report, then the bytes held at the end and at the peak, by tracemalloc."""
    tracemalloc.start()
    metrics = se.BinaryMetrics()
    for y, score in stream:
        metrics.update(y, score)
    report = metrics.compute()
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    check("nbytes", metrics.nbytes, held, tolerance=100_000)
    return report, held, peak


def memory():
    for dtype in (np.float32, np.float64):
        y, score = predictions(10**7, dtype)
        report, held, peak = _traced(batches(BATCH, y, score))
        check("streameval", report.roc_auc, exact_auc(y, score))
        distinct = len(np.unique(score))
        yield Result(
            f"memory per distinct score, 10M {dtype.__name__} rows",
            f"{held / distinct:.1f} B ({peak / distinct:.0f} B while sorting)",
            "",
            "",
            "12 B",
            held <= 12 * distinct,
        )

    y, score = predictions(10**6)
    score = (score.argsort().argsort() // 1000) / 1000
    report, _, peak = _traced(batches(BATCH, y, score) * 100)
    check("streameval", report.roc_auc, exact_auc(y, score))
    check("streameval's n", report.n, 10**8)
    workload = f"peak memory, 100M rows of {len(np.unique(score)):,} distinct scores"
    yield Result(workload, f"{peak / 1e6:.1f} MB", "", "", "16 MB", peak < 16e6)


def _arranged(rows, order):
    y, score = predictions(rows)
    if order == "constant":
        score = np.full(rows, 0.5)
    elif order != "random":
        ranks = score.argsort()[:: 1 if order == "sorted" else -1]
        y, score = y[ranks], score[ranks]
    stream = batches(BATCH, y, score)
    return Contender("streameval", lambda: lambda: streamed(stream), exact_auc(y, score))


def scaling():
    for order in ("random", "sorted", "reversed", "constant"):
        small, large = _arranged(2 * 10**6, order), _arranged(2 * 10**7, order)
        yield growth(f"2M, then 20M rows, {order}", small, large, 10)
