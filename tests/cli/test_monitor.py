"""`monitor`: its lines, and as a real process its port, its terminal and its signals."""

import json
import os
import re
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import streameval as se
from tests.cli.conftest import as_lines, fetched, logged, posix_only, started
from tests.processes import eventually
from tests.streams import report_of

ROWS = [{"label": 0, "score": 0.2}, {"label": True, "score": 0.9}, {"Label": "1.0", "score": "0.1"}]
EXPECTED = report_of([0, 1, 1], [0.2, 0.9, 0.1]).to_dict()


def of_the_window(values):
    return {key: value for key, value in values.items() if not key.startswith("period/")}


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("chunk", [3, 1 << 16])
def test_whole_rows(run, need, monkeypatch, end, chunk):
    monkeypatch.setattr(need("streameval._monitor.lines"), "_CHUNK", chunk)
    content = b"\xef\xbb\xbf" + as_lines(*ROWS, end=end).rstrip()
    outcome = run("monitor", "--json", "--save", "state", stdin=content)
    assert of_the_window(outcome.values) == EXPECTED
    assert f"{5 if end.count(chr(10)) == 2 else 3} lines read, 0 skipped" in outcome.err
    usual = se.TimeWindow(se.BinaryMetrics(max_bins=4096), "1h", "1m", every="1d", keep="90d")
    assert se.load("state").empty() == usual


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"not json", "is no JSON object"),
        (b"\xff\xfe", "no UTF-8"),
        (b"x" * (3 << 20), "past the limit"),
        (b'{"label": 1}', "no column 'score'"),
        (b'{"label": -1, "score": NaN, "t": 0}', "column 'score' is 'NaN'"),
        (b'{"label": "yes", "score": 0.5, "t": 1700049600}', "--pos-label"),
        (b'{"label": -1, "score": 0.5, "t": 1767268800000}', "not milliseconds"),
        (b'{"label": -1, "score": 0.5, "t": "2999-01-01"}', "--replay"),
        (b'{"label": 1, "score": 0.5, "t": "03/05/24"}', "ISO 8601"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_bad_line_is_counted_and_changes_nothing(run, line, message):
    times = 1_700_049_600, "2023-11-15T12:00:00Z", "2023-11-15 13:00:00+01:00"
    good = as_lines(*(row | {"t": t} for row, t in zip(ROWS, times, strict=True)))
    outcome = run("monitor", "--time", "t", "--json", stdin=line + b"\n" + good)
    assert of_the_window(outcome.values) == EXPECTED
    assert re.match(f"Skipped standard input, line 1.*{message}", outcome.err)
    assert "4 lines read, 1 skipped as bad" in outcome.err


def test_a_flood_of_bad_lines_does_not_flood_the_log(run):
    outcome = run("monitor", "--json", stdin=b"?\n" * 5000)
    assert (outcome.err.count("Skipped") < 40, "5,000 skipped as bad" in outcome.err) == (
        True,
        True,
    )


def test_a_join_resumes_and_its_checkpoint_merges(run):
    options = (
        "monitor",
        "--id",
        "id",
        "--time",
        "t",
        "--by",
        "k",
        "--delay",
        "10m",
        "--checkpoint",
        "c",
    )
    predictions = [
        {"id": n, "score": s, "k": 7, "t": 0} for n, s in enumerate([0.2, 0.9, 0.1, 0.5])
    ]
    run(*options, stdin=as_lines(*predictions[:2], {"id": "0", "label": 0}, {"id": 2, "label": 1}))
    later = [{"id": 1, "label": 1, "score": None, "t": 600}, {"id": 3, "label": -1}, {"id": 9}]
    outcome = run(*options, "--json", stdin=as_lines(*predictions[1:], *later))
    assert {key: outcome.values[f"slice/7/{key}"] for key in EXPECTED} == EXPECTED
    assert "3 matched, 1 pending, 0 expired, 0 evicted, 1 duplicates" in outcome.err
    assert "third label" in outcome.err
    assert "covers 1969-12-31 23:01:00 UTC to 1970-01-01 00:01:00 UTC" in outcome.err
    assert "c: 3 matched" in run("merge", "c", "c").out
    assert "span is 7200 here, but 3600 in c" in run(*options, "--window", "2h").refusal


def test_other_tasks(run):
    rows = as_lines(
        {"label": "a", "a": 2, "b": "-inf", "w": 3}, {"label": "B", "a": 2, "b": 1, "w": 1}
    )
    options = "--score", "a", "--score", "b", "--logits", "--weight", "w", "--exact"
    assert run("monitor", *options, "--json", stdin=rows).values["accuracy"] == 0.75
    rows = as_lines({"id": 1, "label": 2, "p": "x"}, {"id": 2, "label": "x", "p": "x"})
    outcome = run(
        "monitor", "--pred", "p", "--id", "id", "--require", "class/x/recall>=1", stdin=rows
    )
    assert (outcome.status, "2 matched, 0 pending" in outcome.out) == (0, True)


@posix_only
def test_it_serves_lines_as_they_come_and_saves_on_sigterm(run):
    with started("monitor", "--port", "0", "--checkpoint", "c", "--by", "k") as process:
        url, port = logged(r"Serving (http://127\.0\.0\.1:(\d+)/metrics)").groups()
        process.stdin.write(as_lines(*(row | {"k": "\ud800"} for row in ROWS)) + b'?\n{"label"')

        def scraped():
            page = fetched(url)
            # A scrape reads the rows before the counts of lines, so the two can be a moment apart.
            return 'streameval_roc_auc{scope="overall"} 0.5' in page and page

        eventually(lambda: "streameval_bad_lines_total 1.0" in (scraped() or ""))
        assert "Choose another --port" in run("monitor", "--port", port).refusal
        assert se.load("c").compute().n == 0
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    assert se.load("c").compute().overall.to_dict() == EXPECTED


@posix_only
@pytest.mark.parametrize("arguments", [["monitor"], ["report", "-"]])
def test_closed_input_gets_a_message(run, arguments):
    with started(*arguments, stdin=None, preexec_fn=lambda: os.close(0)) as process:
        assert process.wait(60) == 2
    assert Path("log").read_text() == "Error: standard input is closed. Pipe the rows in.\n"


def test_a_kill_leaves_the_last_checkpoint(run):
    with started(
        "monitor", "--checkpoint", "c", "--checkpoint-every", "0.1s", "--refresh", "0.1s"
    ) as process:
        process.stdin.write(as_lines(*ROWS))
        eventually(lambda: Path("c").exists() and se.load("c").compute(time.time()).n == 3)
        logged("3 rows, threshold")
    assert of_the_window(run("monitor", "--checkpoint", "c", "--json").values) == EXPECTED


@contextmanager
def terminal():
    """Its descriptor, and a function that waits for text on it."""
    screen, descriptor = os.openpty()
    os.set_blocking(screen, False)
    seen = bytearray()

    def has(text):
        with suppress(BlockingIOError):
            seen.extend(os.read(screen, 1 << 16))
        return text.encode() in seen

    try:
        yield descriptor, lambda text: eventually(lambda: has(text))
    finally:
        os.close(screen)
        os.close(descriptor)


@posix_only
def test_a_terminal_gets_a_live_table_and_a_progress_bar(run, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with terminal() as (tty, shows), started("monitor", "--by", "k", stdout=tty) as process:
        shows("0 lines read")
        process.stdin.write(as_lines(ROWS[0] | {"k": "[/bold]"}))
        shows("[/bold]")
        assert process.poll() is None
    Path("[red].csv").write_text("label,score\n1,0.5\n")
    with (
        terminal() as (tty, shows),
        started("report", "[red].csv", "--json", stderr=tty) as process,
    ):
        shows("[red].csv")
        shows("1 rows")
        assert process.wait(60) == 0
    assert json.loads(Path("log").read_text())["n"] == 1


def test_a_line_end_that_is_cut_in_two_is_one_line_end(need, monkeypatch):
    reading, writing = os.pipe()
    with open(reading) as source, open(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", source)
        lines = need("streameval._monitor.lines").Lines()
        taken = [lines.take(5) for part in (b"first\r", b"\nsecond\r\n") if pipe.write(part)]
    assert taken == [[b"first"], [b"second"]]
