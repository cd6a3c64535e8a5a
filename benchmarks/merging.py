"""Many workers' states merged into one."""

import numpy as np

import streameval as se
from benchmarks.harness import Contender, batches, exact_auc, growth, predictions

WAYS = {
    "`merge`": lambda parts, saved: parts[0].empty().merge(*parts),
    "`sum` from bytes": lambda parts, saved: sum(map(se.from_bytes, saved)),
}


def _contender(way, workers, rows_each, max_bins):
    y, score = predictions(workers * rows_each)
    whole = se.BinaryMetrics(max_bins=max_bins)
    parts = [whole.empty() for _ in range(workers)]
    for part, shard in zip(parts, batches(rows_each, y, score), strict=True):
        part.update(*shard)
        whole.update(*shard)
    saved = [part.to_bytes() for part in parts]
    low, high = whole.compute().roc_auc_bounds

    def answer(merged):
        return merged.compute().roc_auc if merged == whole else np.nan

    expected, tolerance = exact_auc(y, score), high - low + 1e-12

    def job():
        merged = way(parts, saved)
        merged.compute()  # Some of the merging may wait for a read.
        return merged

    return Contender("streameval", lambda: job, expected, tolerance, answer)


def merging():
    for name, way in WAYS.items():
        few, many = (_contender(way, workers, 10_000, 4096) for workers in (100, 1000))
        yield growth(f"{name}: 100, then 1,000 states capped at 4,096", few, many, 10)
        few, many = (_contender(way, workers, 200_000, None) for workers in (8, 64))
        yield growth(f"{name}: 8, then 64 exact states of 200,000 rows", few, many, 8)


def _new_classes(number):
    classes = 100 * number + np.arange(100)
    return se.ConfusionMatrix(), (classes, classes[::-1]), {}


def _new_slices(number):
    keys = 10 * number + np.arange(100) % 10
    return se.Sliced(se.BinaryMetrics(), 10**4), predictions(100, seed=number), {"key": keys}


def _new_panes(number):
    window = se.TimeWindow(se.BinaryMetrics(), span=10**4, step=1, max_future=None)
    return window, predictions(100, seed=number), {"time": 10 * number + np.arange(100) % 10}


def _scores_of_classes(number):
    score = np.random.default_rng(number).dirichlet(np.ones(10), 100)
    return se.MulticlassMetrics(10), (np.arange(100) % 10, score), {}


def _summed(part_of, count):
    def prepare():
        parts = []
        for part, rows, columns in map(part_of, range(count)):
            part.update(*rows, **columns)
            parts.append(part)

        def job():
            total = sum(parts)
            total.to_bytes()  # This finishes any merging that waits.
            return total.compute().n

        return job

    return Contender("streameval", prepare, 100 * count)


def summing():
    """Each part brings something new, so that the total grows with the parts."""
    for name, part_of in {
        "`ConfusionMatrix` parts with new classes": _new_classes,
        "`Sliced` parts with new keys": _new_slices,
        "`TimeWindow` parts with new panes": _new_panes,
        "`MulticlassMetrics` parts": _scores_of_classes,
    }.items():
        few, many = _summed(part_of, 100), _summed(part_of, 1000)
        yield growth(f"`sum`, then `to_bytes`: 100, then 1,000 {name}", few, many, 10)
