"""A cell has one meaning: in every format, from a file or a pipe, to `report` and to `monitor`."""

import io
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streameval as se
from tests.cli.conftest import as_lines, parquet_bytes, posix_only

COMMAND = [sys.executable, "-m", "streameval"]
many_examples = settings(max_examples=300)


@pytest.fixture(scope="module")
def reader(need):
    return lambda name: need(f"streameval._files.read.{name}")


def as_lists(cells, trim=""):
    columns = {name: column.to_pylist() for name, column in cells.columns.items()}
    trimmed = {n: [cell and cell.lstrip(trim) for cell in own] for n, own in columns.items()}
    return trimmed, cells.rows.tolist(), [problem.told("") for problem in cells.problems]


def test_the_quick_reader_of_tables_agrees_with_the_reference(reader):
    delimited, place, taken = reader("delimited"), reader("names").Place, []
    pieces = ["a", "1", "0.5", " ", "é", "#", "\\", "\t", "\0", "\ufeff", "NA", ";", '"', ",", "\n"]
    plain = st.lists(st.sampled_from(pieces[:-3]), min_size=1, max_size=3).map("".join)
    wild = st.lists(st.sampled_from(pieces), max_size=3).map("".join)
    cell = st.one_of(
        plain, plain, plain, wild.map(lambda t: '"' + t.replace('"', '""') + '"'), wild
    )

    @many_examples
    @given(st.lists(st.tuples(cell, cell), min_size=1, max_size=3), st.sampled_from(",\t |"))
    def check(rows, delimiter):
        block = "".join(delimiter.join(row) + "\n" for row in rows)
        header = delimited.Header(delimiter, 2, {"y": place(1), "s": place(0)}, 1)
        if quick := delimited.quick_cells(block, 2, header):
            rest = reader("text").Text(io.StringIO(), "data")
            cells, count = delimited.block_cells(block, 2, header, rest)
            assert (as_lists(quick[0], " "), quick[1]) == (as_lists(cells, " "), count)
            taken.append(block)

    check()
    assert sum('"' in block for block in taken) > 10 < sum('"' not in block for block in taken)


def test_the_quick_reader_of_json_agrees_with_the_reference(reader):
    records, taken = reader("json_records").JsonRecords(reader("names").Wanted(["y", "s"])), []
    plain = ["1", "1.10", "-7", "9" * 30, "1E5", "true", '"a"', '" é "', '""', '"1,"', '"}"']
    odd = ["null", "01", "NaN", "[1]", '"\\""', '"\\u00e9"', '"\t"', '1, "y": 2', '"a" ', "1}"]
    odd += ['null, "y": 2', '1, "y" : 2', '1, "y": null', '"a : b"', '{"y": 1}', "false"]
    value = st.sampled_from(plain * 6 + odd)
    form = st.sampled_from(['{{"y": {}, "x": {}, "S": {}}}'] * 5 + ['{{"y":{},"x":{},"S":{}}}', ""])

    @many_examples
    @given(st.lists(st.tuples(form, value, value, value), min_size=1, max_size=3))
    def check(lines):
        texts = [line.format(*values).encode() for line, *values in lines]
        if quick := records.quick_cells(texts, 5):
            numbered = enumerate(map(reader("json_records").record_of, texts), 5)
            assert as_lists(quick) == as_lists(records.cells(numbered))
            taken.append(texts)

    check()
    assert len(taken) > 30


def test_a_json_line_that_lacks_its_label_is_bad_but_a_null_label_is_pending(report):
    good = {"label": 1, "score": 0.9}
    assert report(as_lines(good, {"label": None, "score": 0.2})).coverage == 0.5
    assert "row 2: there is no column 'label'" in report(as_lines(good, {"score": 0.2})).refusal


def test_the_quick_reader_of_times_agrees_with_the_reference(reader, need):
    pa, cells, taken = need("pyarrow"), reader("time_cells"), []
    dates = st.sampled_from(["2026-03-05", "1969-12-31", "0001-01-01", "2026-02-30", "20260305"])
    clocks = ["", "T12", "T12:30", " 12:30:59", "T12:30:59.25", "T12:30:59.1234567", "T24:00:00"]
    zones = st.sampled_from(["", "", "Z", "z", "+01:00", "-0130", "+01", " "])
    texts = st.tuples(dates, st.sampled_from(clocks), zones).map("".join)
    numbers = st.sampled_from([0, -1, 20260305, 20261305, 10**9, 10**12, 10**18])
    wholes = st.sampled_from(["", "0", "20260305", "1700002800", "7289654399", "1700002800123"])
    decimals = st.sampled_from(["", ".", ".0", ".25", ".9999999", ".000001999", ".0000000001"])
    fractions = st.tuples(wholes, decimals).map("".join)
    stamps = st.sampled_from(["s", "ms", "us", "ns"]).map(pa.timestamp)
    columns = st.one_of(
        st.lists(texts | numbers.map(str), min_size=1, max_size=2).map(pa.array),
        st.lists(numbers, min_size=1, max_size=2).map(pa.array),
        st.lists(fractions | st.none(), min_size=1, max_size=3).map(pa.array),
        st.builds(pa.array, st.lists(st.integers(0, 10**10), min_size=1, max_size=2), stamps),
    )

    @many_examples
    @given(columns, st.sampled_from([None, "s", "ms", "ns"]), st.sampled_from([None, "Asia/Tokyo"]))
    def check(column, unit, zone):
        times = cells.TimeReader("t", unit, None, zone)
        if (quick := times.quick_times(column)) is not None:
            written = pa.array([*column.cast(pa.string()).to_pylist(), ""])
            assert quick.tolist() == times.read(written)[0][:-1].tolist()
            taken.append(str(column.type))

    check()
    assert {"string", "int64", "timestamp[ns]"} <= set(taken)


def test_a_padded_quote_is_a_quote(report):
    assert report('label,p\ncat,  "cat"\n', "--pred", "p").values["accuracy"] == 1


def test_keys_and_scores_mean_the_same_to_both_commands(report, run):
    content = '{"label": 1, "score": "73%", "k": 1.10}\n{"label": 0, "score": "0,2", "k": 1.1}\n'
    values = report(content, "--by", "k", "--threshold", 0.73).values
    assert (values["slice/1.10/tp"], values["slice/1.1/tn"]) == (1, 1)
    options = "--by", "k", "--threshold", 0.73, "--exact", "--json"
    assert run("monitor", *options, stdin=content).values == values


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_with_any_text_is_text(report, run, order):
    pairs = [("404", "404"), ("7", "404"), ("7.0", "7"), ("lamp", "desk"), ("404", "lamp")][::order]
    y, pred = ([name.removesuffix(".0") for name in column] for column in zip(*pairs, strict=True))
    expected = se.ConfusionMatrix().evaluate(y, pred).to_dict()
    content = "label,p\n" + "".join(f"{a},{b}\n" for a, b in pairs)
    assert report(content, "--pred", "p").values == expected
    for at, (label, p) in enumerate(pairs):
        line = as_lines({"id": at, "p": p}, {"id": at, "label": label}, {"id": -at - 1, "p": p})
        outcome = run(
            "monitor", "--pred", "p", "--id", "id", "--checkpoint", "c", "--json", stdin=line
        )
        run("report", "-", "--pred", "p", "--save", at, stdin=f"label,p\n{label},{p}")
    assert {key: outcome.values[key] for key in expected} == expected
    assert run("merge", *range(len(pairs)), "--json").values == expected


def test_classes_turn_to_text_inside_every_wrapper(report):
    rows = [(1, 1, 2, "a", 0), (2, 1, 2, "b", 86400), (1, 2, 1, "a", 0), ("x", 1, "x", "b", 0)]
    content = "label,p,old,k,t\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    options = "--pred", "p", "--baseline", "old", "--by", "k", "--time", "t", "--every", "1d"
    values = report(content, *options).values
    y, pred, old, key, _ = (list(map(str, column)) for column in zip(*rows, strict=True))
    expected = se.Sliced(se.Paired(se.ConfusionMatrix())).evaluate(y, pred, baseline=old, key=key)
    assert {k: v for k, v in values.items() if not k.startswith("period/")} == expected.to_dict()


def test_codes_with_leading_zeros_stay_apart(report):
    outcome = report("label,p\n101,101\n101,101\n0101,101\n", "--pred", "p")
    assert (outcome.values["accuracy"], outcome.values["class/0101/support"]) == (2 / 3, 1)
    assert "classes look alike, but are counted apart: '0101', '101'" in outcome.err


def test_a_damaged_page_is_refused(report, need):
    score = np.linspace(0, 1, 100)
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    content = parquet_bytes(need, {"label": score > 0.5, "score": score}, **options)
    assert report(content).values["roc_auc"] == 1
    damaged = content.replace(score[7].tobytes(), score[90].tobytes())
    assert re.fullmatch("Error: .* is cut off or damaged .*checksum.*\n", report(damaged).refusal)


@posix_only
def test_a_path_through_a_link_is_the_systems(run):
    os.makedirs("far/inner")
    os.symlink("far/inner", "link")
    Path("p.csv").write_text("label,score\n1,0.1\n")
    Path("far/p.csv").write_text("label,score\n1,0.9\n")
    outcome = run("report", "link/../p.csv", "p.csv", "--json", "--save", "link/../state")
    assert (outcome.values["recall"], outcome.err) == (0.5, "")
    assert se.load("far/state").compute().n == 2


@posix_only
@pytest.mark.parametrize("command", [["report", "-"], ["monitor"]])
def test_a_non_blocking_pipe_loses_nothing(run, command):
    source, sink = os.pipe()
    os.set_blocking(source, False)
    line = as_lines({"label": 1, "score": 0.9})
    with subprocess.Popen([*COMMAND, *command, "--json"], stdin=source, stdout=-1) as process:
        os.write(sink, line * 5000)  # That is more than a pipe holds, so the reader has begun.
        time.sleep(0.3)
        os.write(sink, line)
        for descriptor in (source, sink):
            os.close(descriptor)
        assert json.load(process.stdout)["n"] == 5001


@posix_only
@pytest.mark.parametrize(("gate", "status"), [("recall>0", 141), ("recall<0", 1)])
def test_a_broken_pipe_is_no_failed_gate(run, gate, status):
    Path("p.csv").write_text("label,score\n1,0.9\n")
    source, sink = os.pipe()
    os.close(source)
    command = [*COMMAND, "report", "p.csv", "--require", gate]
    done = subprocess.run(command, stdout=sink, stderr=subprocess.PIPE, text=True, check=False)
    os.close(sink)
    assert (done.returncode, done.stderr[:7]) == (status, "Failed:" * (status == 1))


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("20260305", []),
        ("2026-03-05t23:30:00z", []),
        ("2026-03-06T00:30:00+01:00", []),
        ("1772712000.5", []),
        ("1772712000000", ["--time-unit", "ms"]),
        ("1.772712e15", ["--time-unit", "us"]),
        ("1772712000000000000", ["--time-unit", "ns"]),
    ],
)
def test_times(report, cell, options):
    outcome = report(f"label,score,t\n1,0.9,{cell}\n", "--time", "t", "--every", "1d", *options)
    assert outcome.values["period/2026-03-05/n"] == 1


@pytest.mark.parametrize(
    ("cell", "remedy"),
    [
        ("1772712000000", "--time-unit ms"),
        ("1772712000000000", "--time-unit us"),
        ("1772712000000000000", "--time-unit ns"),
        ("2026-03-05T12.5", "ISO 8601"),
    ],
)
def test_the_refusal_of_a_time_names_its_unit(report, cell, remedy):
    assert (
        remedy in report(f"label,score,t\n1,0.9,{cell}\n", "--time", "t", "--every", "1d").refusal
    )


@pytest.mark.parametrize("option", ["--threshold", "--label", "--save"])
def test_a_repeated_option_is_refused(run, option):
    assert f"{option} is given 2 times" in run("report", "-", option, 1, option, 1).refusal


def test_one_bad_row_does_not_mean_reading_the_file_again(run, reader, monkeypatch):
    text, sizes = reader("text"), []
    monkeypatch.setattr(text, "BLOCK", 1000)
    delimited = reader("delimited")
    reference = delimited.block_cells
    monkeypatch.setattr(
        delimited, "block_cells", lambda *a: sizes.append(len(a[0])) or reference(*a)
    )
    Path("p.csv").write_text("label,score\n" + "1,0.9\n" * 5000 + "1\n" + "0,0.1\n" * 5000)
    assert run("report", "p.csv", "--skip-invalid", "--json").values["n"] == 10_000
    assert 0 < sum(sizes) < 2000
