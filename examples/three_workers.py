"""A service with three worker processes, and one AUC for all of them.

Each worker saves its window into a shared folder, and `streameval serve` merges what is there.
It needs the `cli` extra.
"""

import multiprocessing
import re
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

import numpy as np

import streameval as se

WORKERS, REQUESTS = 3, 30_000


def traffic():
    rng = np.random.default_rng(0)
    is_fraud = rng.random(REQUESTS) < 0.1
    return is_fraud, 1 / (1 + np.exp(2 - 2 * is_fraud - rng.normal(size=REQUESTS)))


def monitored(ids):
    is_fraud, score = traffic()
    join = se.LabelJoin(se.TimeWindow(se.BinaryMetrics(), span="1h", step="1m"), max_wait="1h")
    join.predict(ids, score[ids])
    join.label(ids, is_fraud[ids])
    return join


def work(number, folder):
    """Shards by id, so that a prediction meets its label. A real worker would save often."""
    monitored(np.arange(number, REQUESTS, WORKERS)).save(Path(folder, f"worker-{number}.state"))


def served_auc(folder):
    command = [sys.executable, "-m", "streameval", "serve", folder, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[1] for line in server.stderr if line.startswith("Serving"))
            without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with without_proxy.open(url) as reply:
                metrics = reply.read().decode()
        finally:
            server.terminate()
    return float(
        re.search(r'^streameval_roc_auc\{scope="overall"\} (.*)', metrics, re.MULTILINE)[1]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with multiprocessing.Pool(WORKERS) as pool:
            pool.starmap(work, [(number, folder) for number in range(WORKERS)])
        print("three workers:", served_auc(folder))
    print("one process:  ", monitored(np.arange(REQUESTS)).compute().roc_auc)
