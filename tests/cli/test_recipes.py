"""The manual's recipes for feeding a monitor, run as they are printed."""

import json
import os
import random
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import streameval as se
from tests.cli.conftest import as_lines, fetched, logged
from tests.processes import eventually
from tests.streams import close

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's tools")
MANUAL = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")


def recipe(heading, language):
    """The first code block in that language under that heading."""
    return re.search(f"## {heading}\n.*?```{language}\n(.*?)\n```", MANUAL, re.DOTALL)[1]


@contextmanager
def running(script, **variables):
    """Runs a shell script, and at the end kills its whole pipeline, as a crash would."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (
        Path("log").open("wb") as log,
        Path("out").open("wb") as out,
        subprocess.Popen(
            ["bash", "-c", script],
            env=os.environ | {"PATH": path} | variables,
            stdout=out,
            stderr=log,
            start_new_session=True,
        ) as shell,
    ):
        try:
            yield shell
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def brokers(run):
    """The address of librdkafka's mock cluster, which lives inside a producer."""
    if not shutil.which("kcat"):
        assert not os.getenv("STREAMEVAL_NO_SKIPS"), "kcat is not on PATH"
        pytest.skip("needs kcat on PATH")
    # With a mock cluster, the client replaces this address with the cluster's own.
    command = shlex.split("kcat -P -b 127.0.0.1:1 -X test.mock.num.brokers=1 -t unused -d mock")
    with (
        Path("cluster").open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=log) as cluster,
    ):
        try:
            yield eventually(
                lambda: re.search(r"replaced with (127\.0\.0\.1:\d+)", Path("cluster").read_text())
            )[1]
        finally:
            cluster.kill()


def test_a_monitor_on_kafka_survives_kills(brokers, need):
    rng, now = random.Random(0), time.time()
    score = [rng.random() for _ in range(3000)]
    y = [int(rng.random() < own) for own in score]
    events = [
        *(("predictions", {"id": n, "score": s, "made_at": now - n}) for n, s in enumerate(score)),
        *(("labels", {"id": n, "label": label}) for n, label in enumerate(y)),
    ]
    rng.shuffle(events)

    def produce(count):
        sent, events[:count] = events[:count], []
        for topic in ("predictions", "labels"):
            lines = as_lines(*(event for own, event in sent if own == topic))
            command = ["kcat", "-P", "-b", brokers, "-t", topic, "-p", str(rng.randrange(4))]
            subprocess.run(command, input=lines, check=True)

    script = recipe("From Kafka", "sh") + " --json --checkpoint-every 0.1s"
    for kill in range(3):
        produce(300)
        with running(f"{script} --checkpoint copy{kill}", BROKERS=brokers):
            eventually(lambda: has_more_rows(f"copy{kill}", f"copy{kill - 1}"))  # noqa: B023
            for _ in range(rng.randrange(2, 6)):
                produce(200)
                time.sleep(rng.uniform(0, 0.3))
    produce(len(events))

    def to_the_end(script):
        with running(script.replace("kcat ", "kcat -e "), BROKERS=brokers) as shell:
            assert shell.wait(120) == 0, Path("log").read_text()
        return json.loads(Path("out").read_text())

    resumed = to_the_end(script)
    assert "Resumed" in Path("log").read_text()
    assert resumed == close(to_the_end(script.replace("monitor.db", "unbroken.db")))
    assert [resumed[key] for key in ("n", "coverage", "join/duplicates")] == [3000, 1, 0]
    exact = need("sklearn.metrics").roc_auc_score(y, score)
    assert resumed["roc_auc"] == pytest.approx(exact, rel=1e-12)


def has_more_rows(checkpoint, earlier):
    rows = [
        se.load(own).stats.matched if Path(own).exists() else 0 for own in (checkpoint, earlier)
    ]
    return rows[0] > rows[1]


def test_workers_log_to_one_monitor(run):
    def work(*calls):
        workers = [
            subprocess.Popen(
                [sys.executable, "-c", f"{recipe('From a web service', 'python')}\n{c}"]
            )
            for c in calls
        ]
        assert [worker.wait() for worker in workers] == [0] * len(calls)

    script = recipe("From a web service", "sh").replace("9464", "0 --checkpoint-every 0.1s")
    for start in (0, 2000):
        ids = f"for n in range({start}, {start + 2000}):"
        work(f"{ids} log_prediction(n, n % 4 / 4)", f"{ids} log_label(n, n % 2)")
        with running(script):
            address = logged(r"http://127\.0\.0\.1:\d+")[0]
            wanted = f'streameval_rows{{scope="overall"}} {start + 2000}.0'
            eventually(lambda: wanted in fetched(f"{address}/metrics"))  # noqa: B023
            metrics = fetched(f"{address}/metrics")
        assert 'streameval_roc_auc{scope="overall"} 0.75' in metrics
        assert "streameval_bad_lines_total 0.0" in metrics
