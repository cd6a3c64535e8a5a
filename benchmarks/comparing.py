"""Two models on the same rows, beside a batch DeLong test on SciPy, and the time of an interval."""

import time
import tracemalloc

import numpy as np
from scipy.special import expit, logit
from scipy.stats import rankdata

import streameval as se
from benchmarks.harness import (
    Contender,
    Result,
    batches,
    duration,
    predictions,
    race,
    speedup,
)

ROWS = 10**7
CAP = 65_536


def _two_models(rows, noise):
    y, score = predictions(rows)
    return y, score, expit(logit(score) + noise * np.random.default_rng(1).normal(size=rows))


def _batch_delong(y, *scores):
    """Half the 95% interval of the AUCs' difference, from midranks as Sun and Xu (2014) do."""
    is_positive, placements = y == 1, []
    for score in scores:
        ranks = rankdata(score)
        placements.append(
            [ranks[side] - rankdata(score[side]) for side in (is_positive, ~is_positive)]
        )
    positives, negatives = (own - theirs for own, theirs in zip(*placements, strict=True))
    variance = (positives / len(negatives)).var(ddof=1) / len(positives)
    variance += (negatives / len(positives)).var(ddof=1) / len(negatives)
    return 1.959963984540054 * variance**0.5


def _fed(steps, max_bins=None):
    paired = se.Paired(se.BinaryMetrics(max_bins=max_bins))
    for y, score, baseline in steps:
        paired.update(y, score, baseline=baseline)
    return paired


def _half_width(paired):
    _, low, high, _ = paired.compute().difference("roc_auc")
    return (high - low) / 2


def paired_auc():
    columns = _two_models(ROWS, 0.5)
    steps, expected = batches(8192, *columns), _batch_delong(*columns)
    exact, capped, peer = race(
        Contender("streameval", lambda: lambda: _half_width(_fed(steps)), expected),
        Contender(
            "capped", lambda: lambda: _half_width(_fed(steps, CAP)), 1.25 * expected, expected / 4
        ),
        Contender("SciPy", lambda: lambda: _batch_delong(*columns), expected),
    )
    workload = "10M rows of two models, then the AUC's difference"
    yield speedup(workload, exact, "DeLong on `rankdata`", peer, 2, "Paired test of 10M rows")
    yield speedup("the same, ours capped", capped, "DeLong on `rankdata`", peer)


def paired_capped():
    steps, peaks = batches(8192, *_two_models(ROWS, 0.5)), []
    for stream in (steps[: len(steps) // 2], steps * 3):
        tracemalloc.start()
        _half_width(_fed(stream, CAP))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    sizes = ", then ".join(f"{peak / 1e6:.0f} MB" for peak in peaks)
    yield Result(
        "peak memory of a capped pair, 5M then 30M rows", sizes, "", "", "64 MB", max(peaks) < 64e6
    )

    for name, noise in (("similar", 0.5), ("almost identical", 0.02)):
        few = [_two_models(200_000, noise)]
        wider = _half_width(_fed(few, CAP)) / _half_width(_fed(few))
        workload = f"capped interval over the exact one, 200,000 rows of {name} models"
        yield Result(workload, "", "", f"{wider:.2f} times as wide", "at least 1", wider >= 1)


def interval_times():
    """Each is the first read of a state whose scores are sorted, so it includes the metric."""
    exact, capped = se.BinaryMetrics(), se.BinaryMetrics(max_bins=CAP)
    for metrics in (exact, capped):
        metrics.update(*predictions(ROWS))
    for _ in range(20):
        capped += capped
    keys = "roc_auc", "average_precision", "ks", "equal_error_rate", "log_loss", "brier", "macro/f1"
    for name, metrics in (("10M distinct scores", exact), ("10^13 rows capped", capped)):
        seconds = {}
        assert metrics.compute().roc_auc > 0.7
        for key in keys:
            report, start = metrics.compute(), time.perf_counter()
            low, high = report.interval(key)
            seconds[key] = time.perf_counter() - start
            assert low < report.scalars(key)[key] < high, key
        slowest = max(seconds, key=seconds.get)
        took = f"{duration(seconds[slowest])}, `{slowest}`"
        yield Result(f"the slowest `interval`, {name}", took, "", "", "2 s", seconds[slowest] < 2)
