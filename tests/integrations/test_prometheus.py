"""The collector, through the real client, `promtool` and a Prometheus server on loopback."""

import json
import math
import re
import subprocess
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager

import numpy as np
import pytest
from scipy.stats import binomtest

import streameval as se
from tests.processes import eventually
from tests.streams import updated
from tests.tasks import ROOT, every_task, in_one_process, run_docstrings, run_documented

ALERTS = ROOT / "examples" / "alerts.yml"
AWKWARD_KEYS = ["", "overall", 'q"uo\\te\n{x="1"} 5', "émeu 🐦", "\ud800", "'\\ud800'", "\0"]


@pytest.fixture(scope="module")
def client(need):
    return need("prometheus_client")


@pytest.fixture(scope="module")
def collector(need):
    return need("streameval.integrations.prometheus").Collector


@pytest.fixture(scope="module")
def registered(client, collector):
    def register(accumulator, **options):
        registry = client.CollectorRegistry()
        registry.register(collector(accumulator, **options))
        return registry

    return register


def fraud_join(keys, now):
    window = se.TimeWindow(se.Sliced(se.BinaryMetrics(max_bins=16)), "1h", "1m", delay="2h")
    join = se.LabelJoin(window, "2h")
    for key in keys:
        ids = [f"{key}{row}" for row in range(600)]
        join.predict(ids, [row / 600 for row in range(600)], time=now - 9000, key=key)
        join.label(ids[1:], [row % 2 if key == "BR" else row >= 300 for row in range(1, 600)])
    return join


@every_task
def test_promtool_accepts_every_kind(client, registered, promtool, template, columns):
    for accumulator in (template, in_one_process(template, columns)):
        registry = registered(accumulator, labels={"model": "v1"}, clock=lambda: 3000)
        promtool("check", "metrics", text=client.generate_latest(registry))
        labels = {"model": "v1", "scope": "overall"}
        assert registry.get_sample_value("streameval_rows", labels) == accumulator.compute().n


def test_classes_are_labels(registered):
    y, score = ["a", "b", "b"], [[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]
    metrics = updated(se.Sliced(se.MulticlassMetrics(["a", "b"], top_k=1)), y, score, key=7)
    value, labels = registered(metrics).get_sample_value, {"scope": "slice", "slice": "7"}
    assert value("streameval_recall", labels | {"class": "b"}) == 0.5
    assert value("streameval_support", labels | {"class": "b"}) == 2
    assert value("streameval_recall", labels | {"average": "macro"}) == 0.75
    assert value("streameval_roc_auc_lower_bound", labels | {"class": "a"}) == 1
    assert value("streameval_top_k_accuracy", labels | {"k": "1"}) == 2 / 3


def test_each_column_of_a_key_is_a_label(client, registered, promtool):
    key = {"region": "FR", "app version": 2, "class": "x", "model": "y"}
    sliced = updated(se.Sliced(se.BinaryMetrics()), 1, 0.9, key=key)
    registry = registered(sliced, labels={"model": "v1"})
    promtool("check", "metrics", text=client.generate_latest(registry))
    own = {"region": "FR", "app_version": "2", "slice_class": "x", "slice_model": "y"}
    labels = {"model": "v1", "scope": "slice", "slice": "FR,2,x,y", **own}
    assert registry.get_sample_value("streameval_recall", labels) == 1


def test_a_baseline_has_scopes_of_its_own(registered):
    registry = registered(updated(se.Paired(se.BinaryMetrics()), 1, 0.9, baseline=0.1))
    scopes = ({"scope": scope} for scope in ("overall", "baseline_overall"))
    assert [registry.get_sample_value("streameval_recall", scope) for scope in scopes] == [1, 0]


def test_it_reads_at_the_clocks_time_and_changes_nothing(registered):
    now = time.time()
    join = fraud_join(["FR"], now)
    before = join.to_bytes()
    live, later = (
        registered(join, clock=lambda t=t: t).get_sample_value for t in (now, now + 7200)
    )
    overall = {"scope": "overall"}
    assert (live("streameval_rows", overall), later("streameval_rows", overall)) == (599, 0)
    assert math.isnan(later("streameval_roc_auc", overall))
    assert (join.stats.pending, live("streameval_join_pending")) == (1, 0)
    assert (live("streameval_join_expired"), live("streameval_join_coverage")) == (1, 599 / 600)
    assert join.to_bytes() == before


@pytest.mark.parametrize(("bad_days", "lasts"), [(range(8, 11), False), (range(17, 20), True)])
def test_only_findings_that_last_are_counted(registered, bad_days, lasts):
    rng, days = np.random.default_rng(0), np.arange(20).repeat(500)
    score, times, now = rng.random(len(days)), days * 86_400, 20 * 86_400 - 1
    y = rng.random(len(days)) < np.where(np.isin(days, bad_days), 0.5, score)
    periods = updated(se.Periods(se.BinaryMetrics(), "1d"), y, score, time=times)
    (finding,) = se.review(periods, now=now).findings
    value = registered(periods, clock=lambda: now).get_sample_value
    assert value("streameval_findings", {"kind": finding.kind, "scope": "overall"}) == lasts


def test_bad_names_and_clashes_are_refused(registered, collector):
    metrics = se.BinaryMetrics()
    for options in ({"namespace": "a-b"}, {"labels": {"__x": "1"}}, {"labels": {"slice": "1"}}):
        with pytest.raises(ValueError, match=next(iter(options))):
            collector(metrics, **options)
    registry = registered(metrics)
    registry.register(collector(metrics, namespace="other"))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(collector(metrics))


def test_intervals_calibration_drift_and_estimates(client, registered, promtool):
    y, score = [0, 1, 0, 1, 1], [0.1, 0.3, 0.4, 0.8, 0.9]
    reference = se.BinaryMetrics().evaluate(y, score)
    join = se.LabelJoin(
        se.TimeWindow(se.BinaryMetrics(), 60, 60), 60, unlabelled=se.ScoreDistribution()
    )
    join.predict(range(6), [*score, 0.95], time=0)
    join.label(range(5), y)
    registry, scores = (
        registered(join, reference=reference, clock=lambda: 0),
        join.unlabelled.compute(),
    )
    promtool("check", "metrics", text=client.generate_latest(registry))
    promtool("check", "rules", ALERTS)
    expected = {
        "roc_auc_ci_lower": reference.interval("roc_auc").low,
        "recall_ci_upper": reference.interval("recall").high,
        "calibration_error": reference.calibration_error(),
        "observed_rate": 0.6,
        "predicted_rate": 0.4,
        "support_of_rarer_class": 2,
        "coverage": 5 / 6,
        "unlabelled_predicted_rate": 0.5,
        "drift_psi": scores.psi(reference),
        "estimated_roc_auc": scores.estimate(reference).roc_auc,
    }
    for name, value in expected.items():
        assert registry.get_sample_value(f"streameval_{name}", {"scope": "overall"}) == value, name
    alone = registered(updated(se.Sliced(se.BinaryMetrics()), y, score, key=1), reference=reference)
    assert alone.get_sample_value("streameval_drift_ks", {"scope": "overall"}) == 0
    sliced = se.Sliced(se.ScoreDistribution())
    sliced.update(score, key=1)
    labels = {"scope": "slice", "slice": "1"}
    assert registered(sliced).get_sample_value("streameval_unlabelled_rows", labels) == 5


@contextmanager
def prometheus_scraping(port, folder):
    """Gives a function that runs a query."""
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [
            {"job_name": "t", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        ],
    }
    (folder / "config.yml").write_text(json.dumps(config))
    flags = [
        "--config.file=config.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(["prometheus", *flags], cwd=folder, stderr=log)
    try:
        logged = (folder / "log").read_text
        eventually(lambda: "ready to receive" in logged())
        address = eventually(lambda: re.search(r'Listening on"? address=(\S+)', logged()))[1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def query(expression):
            url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
            with opener.open(url) as reply:
                return json.load(reply)["data"]["result"]

        yield query
    finally:
        server.terminate()
        server.wait()


def test_a_real_server_scrapes_it(client, registered, promtool, tmp_path):
    join = fraud_join(["BR", *AWKWARD_KEYS], time.time())
    registry, report = registered(join), join.compute(time.time())
    promtool("check", "metrics", text=client.generate_latest(registry))
    exporter, _ = client.start_http_server(0, addr="127.0.0.1", registry=registry)
    try:
        with prometheus_scraping(exporter.server_port, tmp_path) as query:
            samples = eventually(lambda: query('streameval_roc_auc{scope="slice"}'))
            alerts = eventually(lambda: query('ALERTS{alertname="ModelAucDropped"}'))
            (matched,) = query("streameval_join_matched_total")
    finally:
        exporter.shutdown()
        exporter.server_close()
    scraped = {}
    for sample in samples:
        key = sample["metric"].get("slice", "")
        scraped[eval(key) if "slice_escaped" in sample["metric"] else key] = float(
            sample["value"][1]
        )
    assert scraped == {key: part.roc_auc for key, part in report.items()}
    assert int(matched["value"][1]) == 599 * 8
    assert [alert["metric"].get("slice") for alert in alerts] == ["BR"]


def test_the_manual(client, monkeypatch):
    serve, started = client.start_http_server, []
    monkeypatch.setattr(client, "start_http_server", lambda _, **k: started.append(serve(0, **k)))
    names = run_documented("Prometheus", "monitoring.md", join=fraud_join(["FR"], time.time()))
    ((exporter, _),) = started
    exporter.shutdown()
    exporter.server_close()
    assert exporter.server_address[0] == "127.0.0.1"
    assert names["registry"].get_sample_value("streameval_join_expired", {"model": "fraud"}) == 1


def test_the_docstrings_examples(need):
    run_docstrings(need("streameval.integrations.prometheus"))


@pytest.mark.parametrize("frequency_weights", [False, True])
def test_weighted_rows_have_intervals(registered, frequency_weights):
    y, score = [1, 1, 1, 0, 0], [0.9, 0.8, 0.2, 0.1, 0.6]
    sliced = updated(se.Sliced(se.BinaryMetrics()), y, score, [2, 2, 2, 50, 50], key="a")
    value = registered(sliced, frequency_weights=frequency_weights).get_sample_value
    labels, rows = {"scope": "slice", "slice": "a"}, 6 if frequency_weights else 3
    ends = [value(f"streameval_recall_ci_{end}", labels) for end in ("lower", "upper")]
    assert ends == pytest.approx(binomtest(rows * 2 // 3, rows).proportion_ci(0.95, "wilson"))
    assert value("streameval_support_of_rarer_class", labels) == (6 if frequency_weights else 2)


def test_weights_saved_without_squares_are_exported_without_intervals(registered):
    loaded, labels = se.load(ROOT / "tests/fixtures/format_1/weighted.npz"), {"scope": "overall"}
    value = registered(loaded).get_sample_value
    assert value("streameval_roc_auc", labels) == loaded.compute().roc_auc
    assert value("streameval_roc_auc_ci_lower", labels) is None


def test_periods_are_exported_together_and_a_history_leaves_its_window_alone(registered):
    template, now = se.Sliced(se.BinaryMetrics()), 3 * 86_400
    kinds = {2: se.Periods(template, "1d"), 1: se.TimeWindow(template, "1h", "1m", every="1d")}
    for rows, fed in kinds.items():
        join = se.LabelJoin(fed, "7d")
        join.predict([1, 2, 3], [0.2, 0.9, 0.5], time=[0, now, now], key="FR")
        join.label([1, 2], [1, 1])
        for accumulator in (fed, join):
            value = registered(accumulator, clock=lambda: now).get_sample_value
            assert value("streameval_rows", {"scope": "overall"}) == rows
            assert value("streameval_recall", {"scope": "slice", "slice": "FR"}) == 1 / rows
        assert value("streameval_coverage", {"scope": "overall"}) == rows / (rows + 1)
