"""`streameval monitor` beside a bare loop of `json.loads`, and its store at ten million rows."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np

import streameval as se
from benchmarks.command import measured, python
from benchmarks.harness import (
    Contender,
    Result,
    check,
    duration,
    exact_auc,
    predictions,
    race,
    speedup,
)

ROWS, PENDING, START = 10**6, 10**7, 1_700_002_800
BARE_LOOP = """
import json, sys
print(sum(json.loads(line).get("score", 0) for line in sys.stdin))
"""
MONITOR = "-m", "streameval", "monitor", "--by", "region", "--json"


def _ids(rows, seed):
    """Random text, as order numbers and UUIDs are to an index."""
    return [f"{number:016x}" for number in np.random.default_rng(seed).integers(2**63, size=rows)]


def _lines(**columns):
    rows = zip(*columns.values(), strict=True)
    return [json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows]


def monitor_speed():
    y, score = (column.tolist() for column in predictions(ROWS))
    ids, regions = _ids(ROWS, 1), [f"region {number % 20}" for number in range(ROWS)]
    half, lag = ROWS // 2, 10_000
    made = _lines(id=ids[:half], score=score[:half], region=regions[:half])
    labels = _lines(id=ids[:half], label=y[:half])
    mixed = [line for pair in zip(made[lag:], labels, strict=False) for line in pair]
    whole = _lines(id=ids, label=y, score=score, region=regions)
    joined = "--id", "id"
    for name, lines, rows, options, target in (
        ("whole rows", _lines(label=y, score=score, region=regions), ROWS, (), 0.7),
        ("whole rows with `--id`", whole, ROWS, joined, 0.3),
        ("predictions and labels apart", [*made[:lag], *mixed, *labels[-lag:]], half, joined, 1.2),
    ):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "lines")).write_text("".join(lines))

            def job(*arguments, path=path):
                return lambda: lambda: python(*arguments, stdin=path)

            ours, peer = race(
                Contender(
                    "streameval",
                    job(*MONITOR, *options),
                    exact_auc(y[:rows], score[:rows]),
                    1e-4,
                    lambda output: json.loads(output)["overall/roc_auc"],
                ),
                Contender("json.loads", job("-c", BARE_LOOP), sum(score[:rows]), 1e-3),
            )
        workload = f"`streameval monitor`, 1M lines in 20 slices: {name}"
        yield speedup(workload, ours, "a bare loop of `json.loads`", peer, target)


def _write_predictions(path, rows, first):
    """Ten a second, in blocks, so that this process stays small."""
    with path.open("w") as file:
        for start in range(first, first + rows, ROWS):
            count = min(ROWS, first + rows - start)
            file.writelines(
                f'{{"id": "{name}", "score": {score}, "region": "region {at % 20}", '
                f'"t": {START + at // 10}}}\n'
                for at, name, score in zip(
                    range(start, start + count),
                    _ids(count, start),
                    predictions(count, seed=start)[1].tolist(),
                    strict=True,
                )
            )


def _checkpoint_time(store):
    """Of 1,000 new predictions, in a join that is opened as the monitor's was."""
    saved = se.load(store.with_suffix(".state"))
    join = se.LabelJoin(
        saved.accumulator.empty(), "13d", unlabelled=saved.unlabelled.empty(), store=store
    )
    now, pending, times = join._latest() / 1e6, join.stats.pending, []
    for number in range(5):
        join.predict(_ids(1000, 2 + number), np.full(1000, 0.5), key="region 0", time=now)
        start = time.perf_counter()
        join.checkpoint()
        times.append(time.perf_counter() - start)
    check("pending", join.stats.pending, pending + 5000)
    join.close()
    return np.median(times)


def monitor_store():
    with tempfile.TemporaryDirectory() as folder:
        lines, checkpoints = Path(folder, "lines"), []
        for rows in (PENDING // 10, PENDING):
            store = Path(folder, f"{rows}.db")
            options = *MONITOR, "--id", "id", "--time", "t", "--replay", "--store", store
            options += "--window", "1d", "--delay", "13d", "--max-wait", "13d"
            options += "--checkpoint", store.with_suffix(".state")
            _write_predictions(lines, rows, 0)
            start = time.perf_counter()
            output, peak = measured(*options, stdin=lines)
            seconds = time.perf_counter() - start
            check("pending", json.loads(output)["join/pending"], rows)
            checkpoints.append(_checkpoint_time(store))
        size = store.stat().st_size
        lines.write_text("".join(_lines(id=_ids(ROWS, 0), label=predictions(ROWS)[0].tolist())))
        start = time.perf_counter()
        output, label_peak = measured(*options, stdin=lines)
        label_seconds = time.perf_counter() - start
        check("matched", json.loads(output)["join/matched"], ROWS)
    for name, rate, most in (
        ("10M predictions that wait", PENDING / seconds, peak),
        ("then 1M of their labels", ROWS / label_seconds, label_peak),
    ):
        yield Result(
            f"`streameval monitor --store`, {name}",
            f"{rate:,.0f} lines a second, in {most / 1e6:.0f} MB",
            "",
            "",
            "30,000, under 500 MB",
            rate >= 30_000 and most < 500e6,
        )
    yield Result("its file", f"{size / PENDING:.0f} B for each prediction", "", "")
    yield Result(
        "its checkpoint of 1,000 new events, with 1M and then 10M waiting",
        f"{duration(checkpoints[0])}, then {duration(checkpoints[1])}",
        "",
        f"{checkpoints[1] / checkpoints[0]:.1f} times the time",
        "at most 2",
        checkpoints[1] <= 2 * checkpoints[0],
    )
