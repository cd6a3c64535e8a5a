"""Several workers: `sync` beside torchmetrics, Spark beside MLlib, and the bytes that travel."""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.sql import SparkSession
from torchmetrics.classification import BinaryAUROC

import streameval as se
from benchmarks.harness import (
    MAX_ROUNDS,
    Contender,
    Result,
    Seconds,
    batches,
    check,
    duration,
    exact_auc,
    predictions,
    race,
    speedup,
)
from streameval.integrations import spark
from streameval.integrations.torch import sync

RANKS = 2
RANK_ROWS = 10**6
MAX_BINS = 65536


def _time_rank(rank, store, results):
    """Both sides take turns. Updates are not timed, and each round has a fresh state."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)  # As torchrun does.
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    y, score = predictions(RANKS * RANK_ROWS, np.float32)
    stream = batches(8192, *(torch.from_numpy(c[rank::RANKS].copy()) for c in (y, score)))
    expected, times = exact_auc(y, score), [[], [], []]
    for _ in range(MAX_ROUNDS):
        exact, capped = se.BinaryMetrics(), se.BinaryMetrics(max_bins=MAX_BINS)
        peer = BinaryAUROC(validate_args=False)
        for labels, scores in stream:
            exact.update(labels, scores)
            capped.update(labels, scores)
            peer.update(scores, labels)
        jobs = (_synced_auc, exact, 1e-12), (_synced_auc, capped, 1e-4), (_computed, peer, 1e-6)
        for (job, metric, tolerance), own_times in zip(jobs, times, strict=True):
            dist.barrier()
            start = time.perf_counter()
            answer = job(metric)
            dist.barrier()
            own_times.append(time.perf_counter() - start)
            check(repr(metric), answer, expected, tolerance)
    if rank == 0:
        results.put(times)
    dist.destroy_process_group()


def _synced_auc(metrics):
    return sync(metrics).compute().roc_auc


def _computed(metric):
    return float(metric.compute())


def torch_sync():
    results = torch.multiprocessing.get_context("spawn").SimpleQueue()
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "store").as_uri()
        torch.multiprocessing.spawn(_time_rank, (store, results), nprocs=RANKS)
    exact, capped, peer = map(Seconds, results.get())
    workload = "`sync` of 1M rows on each of 2 ranks, then AUC"
    yield speedup(workload, exact, "torchmetrics", peer, target=5)
    yield speedup(f"{workload}; ours capped", capped, "torchmetrics", peer)


def spark_auc():
    y, score = predictions(2 * 10**6)
    expected, errors = exact_auc(y, score), {}
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
    builder = builder.config("spark.ui.showConsoleProgress", False).config(
        "spark.driver.memory", "4g"
    )
    with tempfile.TemporaryDirectory() as folder, builder.getOrCreate() as session:
        for at, (labels, scores) in enumerate(batches(500_000, y, score)):
            pq.write_table(pa.table({"label": labels, "score": scores}), f"{folder}/{at}.parquet")
        frame = session.read.parquet(folder)

        def ours(max_bins):
            template = se.BinaryMetrics(max_bins=max_bins)
            return spark.evaluate(frame, template, y="label", score="score").compute().roc_auc

        def mllib(bins):
            return BinaryClassificationEvaluator(rawPredictionCol="score", numBins=bins).evaluate(
                frame
            )

        def contender(name, job, setting, tolerance):
            def answer(auc):
                errors[name] = abs(auc - expected)
                return auc

            return Contender(name, lambda: lambda: job(setting), expected, tolerance, answer)

        times = race(
            contender("exact", ours, None, 1e-12),
            contender("MLlib, no bins", mllib, 0, 1e-9),
            contender("capped", ours, MAX_BINS, 1e-4),
            contender("MLlib, its default 1,000 bins", mllib, 1000, 1e-4),
        )
    for at in (0, 2):
        (name, error), (peer, peer_error) = list(errors.items())[at : at + 2]
        workload = f"Spark, AUC of 2M rows of Parquet, {name} (error {error:.0e})"
        yield speedup(workload, times[at], f"{peer} (error {peer_error:.0e})", times[at + 1])


def shipping():
    """What one worker of a large job sends, and what each further worker costs to merge."""
    for dtype in (np.float32, np.float64):
        y, score = predictions(10**7, dtype)
        for name, max_bins in (("exact", None), ("capped", MAX_BINS)):
            metrics = se.BinaryMetrics(max_bins=max_bins)
            metrics.update(y, score)
            data = metrics.to_bytes()
            parts = 2 if max_bins is None else 32

            def merged(data=data, parts=parts):
                first, *others = (se.from_bytes(data) for _ in range(parts))
                return first.merge(*others).compute().roc_auc

            expected = metrics.compute().roc_auc
            (seconds,) = race(Contender(name, lambda job=merged: job, expected, steps=parts))
            figures = f"{len(data) / 1e6:.3g} MB, {duration(seconds)} to load and merge"
            yield Result(f"state of 10M {dtype.__name__} rows, {name}", figures, "", "")
