"""A folder gives each of its rows once, or is refused."""

import bz2
import gzip
import json
import lzma
import os
from pathlib import Path

import pytest

from tests.cli.conftest import as_lines, parquet_bytes, posix_only
from tests.streams import report_of

CSV = b"label,score\n1,0.75\n0,0.25\n"
LINES = as_lines({"label": 1, "score": 0.75}, {"label": 0, "score": 0.25})


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)


def rows(run, *arguments):
    return run("report", *arguments, "--json").values["n"]


def test_a_folder_with_partitions(run, need):
    y, score = [1, 0, 1, 0, 0, 1], [0.75, 0.25, 0.5, 0.625, 0.125, 0.875]
    files = {
        "day=2026-03-05/region=a%2Fb/part-0.parquet": parquet_bytes(
            need, {"label": y[:2], "score": score[:2]}
        ),
        "day=2026-03-06/region=US/part-0.csv": b"label,score\n1,0.5\n0,0.625\n",
        "day=2026-03-06/region=US/part-1.jsonl": as_lines({"label": 0, "score": 0.125}),
        "day=2026-03-06/region=US/own.csv": b"label,score,region\n1,0.875,FR\n",
        "day=2026-03-06/region=US/empty.csv": b"",
        "_drafts/part-9.csv": b"label,score\n1,0\n",
    }
    write({f"logs/{name}": content for name, content in files.items()})
    assert run("report", "logs", "--json").values == report_of(y, score).to_dict()
    options = "--by", "region", "--time", "day", "--every", "1d", "--json"
    values = run("report", "logs/", *options).values
    assert [values[f"slice/{key}/n"] for key in ("a%2Fb", "US", "FR")] == [2, 3, 1]
    assert [values[f"period/2026-03-0{day}/n"] for day in (5, 6)] == [2, 4]
    os.mkdir("nothing")
    assert "has no CSV" in run("report", "nothing").refusal


@pytest.mark.parametrize(
    "paths", ["d d/a.csv", "d/a.csv d", "d/a.csv ./d/a.csv", "d d/", "d d/../d", "- -"]
)
def test_a_file_that_is_given_twice_counts_once(run, paths):
    write({"d/a.csv": CSV})
    outcome = run("report", *paths.split(), "--json", stdin=CSV)
    assert (outcome.values["n"], outcome.err) == (2, "")


@posix_only
@pytest.mark.parametrize(
    ("link", "target"),
    [
        ("d/latest", "year=1"),
        ("d/year=0", "year=1"),
        ("d/latest", "year=1/a.csv"),
        ("d/latest.csv", "year=1/a.csv"),
        ("d/latest", "gone"),
        ("d/latest", "latest"),
        ("d/year=1/loop", ".."),
        ("d/year=1/loop", "../.."),
    ],
)
def test_a_link_adds_no_rows_and_hides_no_partition(run, link, target):
    write({"d/year=1/a.csv": CSV, "beside.csv": CSV})
    os.symlink(target, link)
    values = run("report", "d/year=1/a.csv", "d", "--by", "year", "--json").values
    assert (values["n"], values["slice/1/n"]) == (2, 2)


@posix_only
def test_folders_that_link_to_each_other_count_once(run):
    write({"a/1.csv": CSV, "b/2.csv": CSV + b"1,0.5\n"})
    os.symlink("../b", "a/next")
    os.symlink("../a", "b/previous")
    os.link("a/1.csv", "b/1.csv")
    assert rows(run, "a") == 5


def test_rotated_and_compressed_files_are_read(run, need):
    files = {
        "events.jsonl": LINES,
        "events.jsonl.1": LINES,
        "events.jsonl.2.gz": gzip.compress(LINES),
        "events.jsonl-20260305": LINES,
        "events.jsonl-20260304.xz": lzma.compress(LINES),
        "events.csv.2026-03-05": CSV,
        "events.CSV.2026-03-05T10_00.zst": need("pyarrow").compress(CSV, "zstd", asbytes=True),
        "events.csv.bz2": bz2.compress(CSV),
        "000000_0.bz2": bz2.compress(CSV),
        "events.parquet.gzip": parquet_bytes(need, {"label": [1, 0], "score": [0.75, 0.25]}),
    }
    empty = {"events.jsonl.3.gz": gzip.compress(b""), "events.jsonl.4.bz2": bz2.compress(b"")}
    write({f"d/{name}": content for name, content in (files | empty).items()})
    outcome = run("report", "d", "--json")
    assert (outcome.values["n"], outcome.err) == (2 * len(files), "")
    write({"d/events.jsonl.5.gz": gzip.compress(LINES)[:12]})
    assert "events.jsonl.5.gz is cut off" in run("report", "d").refusal


def test_a_file_beside_its_compressed_copy_is_refused(run):
    write({"d/a.csv": CSV, "d/a.csv.bz2": bz2.compress(CSV)})
    assert "would count twice" in run("report", "d").refusal


@pytest.mark.parametrize(
    "name",
    [
        "b.avro",
        "b.orc",
        "b.zip",
        "b.XLSX",
        "b.csv.lz4",
        "b.csv.7z",
        "b.snappy",
        "b.arrow",
        "b.tar.gz",
    ],
)
def test_a_format_that_cannot_be_read_is_refused(run, name):
    write({"d/a.csv": CSV, f"d/more/{name}": b"\1\2"})
    assert f"cannot be read: 'more/{name}'" in run("report", "d").refusal
    os.rename(f"d/more/{name}", f"d/more/_{name}")
    assert rows(run, "d") == 2


MISNAMED = {
    "events.log": LINES,
    "events": LINES,
    "events.log.2.gz": gzip.compress(LINES),
    "part.txt": b'"Label";"Score"\r\n1;0,75\r\n0;0,25\r\n',
    "part.dat": CSV.replace(b",", b" "),
    "a.csv.bak": CSV,
    "array.out": b'[\n {\n  "label": 1,\n  "score": 1\n },\n {"label": 0, "score": 0}\n]',
}


@pytest.mark.parametrize(("name", "content"), MISNAMED.items(), ids=MISNAMED)
def test_rows_under_another_name_are_refused_until_they_are_named(run, name, content):
    write({"d/a.csv": CSV, f"d/{name}": content})
    assert f"not named as data: '{name}'" in run("report", "d").refusal
    assert rows(run, "d", f"d/{name}") == 4


@pytest.mark.parametrize(
    "content",
    [b"started\n" + LINES, CSV.decode().encode("utf-16"), b"PAR1", gzip.compress(CSV)[:12]],
    ids=["a later line", "UTF-16", "Parquet", "damaged"],
)
def test_rows_that_are_harder_to_see_are_not_passed_over(run, content):
    write({"d/a.csv": CSV, "d/b.out": content})
    assert "not named as data: 'b.out'" in run("report", "d").refusal


def test_what_is_no_data_is_passed_over(run):
    write({"d/a.csv": CSV, "d/README": b"label, score", "d/job.log": b"started\n"})
    write({"d/_SUCCESS": b"", "d/.a.csv.crc": b"crc\0", "d/metadata/a.txt": b"label"})
    for name in "a.state", "shard-0", "state.zip":
        assert run("report", "d/a.csv", "--save", f"d/{name}").status == 0
    write({"d/page.html": b"<!doctype html>"})
    outcome = run("report", "d", "--json")
    names = "'README', 'a.state', 'job.log', 'page.html', 'shard-0', 'state.zip', 'metadata/a.txt'"
    assert outcome.values["n"] == 2
    assert outcome.err == f"Passed over in d, as no data files: {names}.\n"


def test_a_monitors_checkpoint_among_the_data_is_passed_over(run):
    write({"d/a.csv": CSV})
    assert run("monitor", "--checkpoint", "d/worker-0", stdin=LINES).status == 0
    outcome = run("report", "d", "--json")
    assert outcome.values["n"] == 2
    assert outcome.err == "Passed over in d, as no data files: 'worker-0'.\n"


LAYOUTS = {
    "_delta_log/00000000000000000000.json": "is a Delta table",
    ".hoodie/hoodie.properties": "is a Hudi table",
    "metadata/v2.metadata.json": "is an Iceberg table",
    "metadata/00001-9c12d441.gz.metadata.json": "is an Iceberg table",
    "_spark_metadata/0": "is the output of a Spark stream",
    "_temporary/0/part-9.csv": "holds _temporary",
}


@pytest.mark.parametrize(("sign", "message"), LAYOUTS.items(), ids=LAYOUTS)
def test_a_layout_with_replaced_or_unfinished_rows_is_refused(run, monkeypatch, sign, message):
    first, second = "lake/t[1]/data/day=1/a.csv", "lake/t[1]/data/day=2/a.csv"
    write({first: CSV, second: CSV, f"lake/t[1]/{sign}": b"{}", "other.csv": CSV})
    for paths in ["lake"], ["lake/t[1]"], ["lake/t[1]/data/day=1"], [first, second]:
        assert f"t[1] {message}" in run("report", *paths).refusal
    assert rows(run, first, f"./{first}", "other.csv") == 4
    monkeypatch.chdir("lake/t[1]/data")
    assert message in run("report", ".").refusal


@pytest.mark.parametrize("kind", ["csv", "jsonl", "absent keys", "array", "parquet"])
@pytest.mark.parametrize("labels", [[1, None], [None, 1], [1, None] * 100], ids=len)
def test_a_partition_fills_none_of_a_files_own_gaps(run, need, kind, labels):
    records = [{"label": label, "score": 0.75} for label in labels]
    content = {
        "csv": b"label,score\n" + "".join(f"{label or ''},0.75\n" for label in labels).encode(),
        "jsonl": as_lines(*records),
        "absent keys": as_lines(*({k: v for k, v in each.items() if v} for each in records)),
        "array": json.dumps(records).encode(),
        "parquet": parquet_bytes(need, {"label": labels, "score": [0.75] * len(labels)}),
    }[kind]
    write({"d/label=0/part-0": content})
    assert run("report", "d", "--json").coverage == 0.5
    write({"d/label=0/part-1": as_lines({"score": 0.25}), "d/label=0/part-2": b"score\n0.25\n"})
    values = run("report", "d", "--json").values
    assert (values["tp"], values["fp"], values["tn"]) == (len(labels) // 2, 0, 2)


def test_a_key_that_is_always_null_is_still_the_files_own(run):
    write({"d/label=0/a.jsonl": as_lines(*[{"label": None, "score": 0.5}] * 100)})
    assert run("report", "d", "--json").coverage == 0


def test_a_key_that_shows_only_after_rows_were_filled_is_refused(run, need, monkeypatch):
    monkeypatch.setattr(need("streameval._files.read.text"), "BLOCK", 9)
    write({"d/label=0/a.jsonl": as_lines({"score": 0.5}) + LINES})
    assert "'label' only in later records" in run("report", "d", "--skip-invalid").refusal
