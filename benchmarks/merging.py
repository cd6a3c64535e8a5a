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
