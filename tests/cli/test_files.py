"""Files as people save them give the clean file's result, or one message."""

import bz2
import gzip
import hashlib
import lzma
import re
import sys
from decimal import Decimal

import numpy as np
import pytest

import streameval as se
from tests.cli.conftest import parquet_bytes
from tests.streams import report_of, updated

Y, SCORE = [1, 0, 1, 0, 0, 1], [0.73, 0.25, 0.5, 0.625, 0.125, 1]
CLEAN = report_of(Y, SCORE).to_dict()


def table(row="{y},{s}", header="label,score", labels=("0", "1"), mark=".", end="\n"):
    cells = [
        {"y": labels[y], "s": str(s).replace(".", mark)} for y, s in zip(Y, SCORE, strict=True)
    ]
    return end.join([*filter(None, [header]), *(row.format(**own) for own in cells), ""])


def lines(row='{{"label": {y}, "score": {s}}}', **form):
    return table(row, header="", **form)


SEMICOLONS = {"row": "{y};{s}", "header": "label;score", "mark": ","}
SHARED_FORMS = {
    "plain": lambda make: make(),
    "BOM": lambda make: "\ufeff" + make(),
    "CR LF": lambda make: make(end="\r\n"),
    "CR": lambda make: make(end="\r"),
    "mixed line ends": lambda make: make().replace("\n", "\r\n", 2).replace("5\n", "5\r"),
    "no last line end": lambda make: make().rstrip(),
    "empty rows": lambda make: "\n" + make(end="\n\n  \n"),
    "names' case and spaces": lambda make: (
        make().replace("label", " Label").replace("score", "SCORE ")
    ),
    "1.0": lambda make: make(labels=("0.0", "1.0")),
    "exponents": lambda make: make(labels=("0.000e+00", "1.000e+00")).replace("0.73", "7.3E-1"),
    "true": lambda make: make(labels=("false", "true")),
    "-1": lambda make: make(labels=("-1", "1")),
    "gzip": lambda make: gzip.compress(make().encode()),
}
FORMS = {
    **{f"CSV, {name}": form(table) for name, form in SHARED_FORMS.items()},
    **{f"JSON, {name}": form(lines) for name, form in SHARED_FORMS.items()},
    "semicolons": table(**SEMICOLONS),
    "semicolons, 1,0": table(**SEMICOLONS, labels=("0,0", "1,0")),
    "semicolons, points": table("{y};{s}", "label;score"),
    "tabs": table("{y}\t{s}", "label\tscore"),
    "tabs, commas": table("{y}\t{s}", "label\tscore", mark=","),
    "quoted commas": table('"{y}","{s}"', '"label","score"', mark=","),
    "padded": table(" {y} ,\u00a0{s}  "),
    "padded quotes": table(' "{y}" , "{s}" '),
    "TRUE": table(labels=("FALSE", "TRUE")),
    "percent": table().replace("0.73", "73%"),
    "rows of separators": table() + ",\n,,,\n",
    "trailing separators": table("{y},{s},"),
    "sep=": "sep=;\n" + table(**SEMICOLONS),
    "title": 'Scores, by "label"\nrun,7\n\n' + table(),
    "rows that start with #": table("#7,{s},{y}", "id,score,label"),
    "a cell of several lines": table('"a,\n""b""",{y},{s}', '"free\ntext",label,score'),
    "a twin in another case": table("{y},9,{s}", "label,Score,score"),
    "JSON, text": lines(
        '{{"score": "{s}", "x": [{{}}], "label": "{y}"}}', labels=("FALSE", "TRUE")
    ),
    "JSON array": f"[{lines(end=',').rstrip(',')}]",
    "JSON, keys that vary": lines().replace('"score": 0.5', '"Score": 0.5'),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_clean_result(report, content):
    outcome = report(content)
    assert (outcome.values, outcome.err) == (CLEAN, "")


@pytest.mark.parametrize("make", [table, lines])
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_an_encoding_is_named_and_never_guessed(report, make, encoding):
    content = make(labels=('"bénin"', '"€"')).encode(encoding)
    assert report(content, "--pos-label", "€", "--encoding", encoding).values == CLEAN
    assert "--encoding" in report(content, "--pos-label", "€").refusal


@pytest.mark.parametrize("row", ["{y},{s}\n", '{{"label": {y}, "score": {s}}}\n'])
def test_scores_that_start_as_integers(run, tmp_path, row):
    y, score = [0, 1] * 15_000 + Y, [0, 1] * 15_000 + SCORE
    rows = "".join(row.format(y=a, s=b) for a, b in zip(y, score, strict=True))
    (tmp_path / "data").write_text("label,score\n" * ("label" not in row) + rows)
    assert run("report", "data", "--json").values == report_of(y, score).to_dict()


def test_every_digit_is_kept(report):
    score = np.random.default_rng(0).random(200).tolist()
    for start, row in (("label,score\n", "1,{!r}\n"), ("", '{{"label": 1, "score": {!r}}}\n')):
        assert report(start + "".join(map(row.format, score)), "--save", "state").status == 0
        assert se.load("state") == updated(se.BinaryMetrics(), [1] * 200, score)


BAD_ROWS = {
    "empty score": (table() + "1,\n", "row 8, column 'score': the cell is empty"),
    "below empty rows": (table() + "\n\n1,\n", "row 10, column 'score': the cell is empty"),
    "text": (table() + "1,high\n", "row 8, column 'score' is 'high': it is no finite number"),
    "NaN": (table() + "1,NaN\n", "row 8, column 'score' is 'NaN'"),
    "infinity": (table() + "1,1e999\n", "row 8, column 'score' is '1e999'"),
    "underscore": (table() + "1,1_0\n", "row 8, column 'score' is '1_0'"),
    "NA": (table() + "NA,0.5\n", "row 8, column 'label' is 'NA': that marks a missing value"),
    "other label": (table() + "3,3.228\n", "row 8, column 'label' is '3'.*--pos-label"),
    "other mark": (table(**SEMICOLONS) + "1;1.234\n", "row 8.*'1.234'.*decimal mark is ','"),
    "unquoted comma": (table() + "1,0,73\n", "row 8: '1,0,73' has 3 cells"),
    "cut off": (table() + "1", "row 8: '1' has 1 cell.*cut off"),
    "header again": (table() + "label,score\n", "row 8, column 'score' is 'score'"),
    "plausible totals": (
        table("a,{y},{s}", "id,label,score") + "Total,1,0.9\n",
        "row 8: .*'Total'",
    ),
    "a footnote": (table("a,{y},{s}", "id,label,score") + "draft,,\n", "row 8, .*empty"),
    "below a title": ("Title\n" + table() + "1,\n", "row 9, column 'score'"),
    "JSON, cut off": (lines() + '{"label": 1, "sco', "row 7: .* is no JSON object.*cut off"),
    "JSON, null": (lines() + '\n{"label": 1, "score": null}', "row 8, column 'score': .* empty"),
    "JSON, absent": (lines() + '{"label": 1}', "row 7: there is no column 'score'"),
    "JSON, twice": (lines() + '{"label": 1, "score": 0, "score": 1}', "row 7, column 'score'"),
    "JSON, list": (lines() + '{"label": [1], "score": 0}', "row 7, column 'label': .* list"),
    "JSON, deep": (lines() + "[" * 100_000, "row 7: .* is no JSON object"),
    "JSON, surrogate": (lines() + '{"label": "\\ud800", "score": 0}', r"row 7, .*\\ud800"),
}


@pytest.mark.parametrize(("content", "message"), BAD_ROWS.values(), ids=BAD_ROWS)
def test_a_bad_row_is_named_or_skipped_and_counted(report, content, message):
    assert re.fullmatch(f"Error: (data|standard input), {message}.*\n", report(content).refusal)
    skipping = report(content, "--skip-invalid")
    assert skipping.values == CLEAN
    assert re.fullmatch(f"Skipped 1 invalid row. The first: .*{message}.*\n", skipping.err)


ZIPPED = gzip.compress(table().encode(), compresslevel=0, mtime=0)
BAD_FILES = {
    "missing column": (table(header="label,proba"), "no column 'score', only 'label', 'proba'"),
    "no header": (table(header=""), "no column 'label', 'score'"),
    "twin columns": (table("{y},{s},0", "label,score,score"), "their cells differ"),
    "text labels": (table(labels=("ok", "fraud")), "is 'fraud': .*--pos-label"),
    "0 and -1": (table() + "-1,0.5\n", "row 8, column 'label' is '-1': that is a third label"),
    "open quote": (
        table("{y},{s},x", "label,score,t").replace("x", '"x', 1),
        "row 2: a quoted cell",
    ),
    "cut in a quote": (table() + '1,"0.7', "row 8: a quoted cell.*cut off"),
    "header below data": ("1,0.5\n" + table(), "row 1: it looks like data"),
    "thousands or decimals": ('label,score\n1,"1,234"\n0,980\n', "row 2.*'1,234'.*--decimal ','"),
    "cut gzip": (ZIPPED[:-20], "cut off or damaged"),
    "altered gzip": (ZIPPED.replace(b"0.73", b"0.13"), "cut off or damaged"),
    "cut Parquet": (b"PAR1" + bytes(100), "cut off or damaged"),
    "workbook": (b"PK\3\4" + bytes(100), "Save the table as CSV"),
    "empty": ("\n", "is empty"),
    "endless line": ("x" * (1 << 24), "line 1: it is past the limit"),
}


@pytest.mark.parametrize(("content", "message"), BAD_FILES.values(), ids=BAD_FILES)
def test_what_skipping_cannot_mend_is_refused(report, content, message):
    for options in ([], ["--skip-invalid"]):
        assert re.fullmatch(f"Error: .*{message}.*\n", report(content, *options).refusal)


@pytest.fixture(params=["gz", "bz2", "xz", "zst"])
def pack(request, need):
    codec = need("pyarrow").Codec("zstd")
    packers = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
    return packers.get(request.param, lambda content: codec.compress(content, asbytes=True))


def test_every_stream_of_a_compressed_file_is_read(report, need, pack):
    for content in table().encode(), parquet_bytes(need, {"label": Y, "score": SCORE}):
        assert report(pack(content)).values == CLEAN
        assert report(pack(content[:19]) + pack(content[19:])).values == CLEAN


def test_a_later_stream_that_is_cut_off_or_damaged_is_refused(report, pack):
    first, later = pack(table().encode()), pack(b"1,0.5\n")
    for rest in later[:-3], later[:2], b"?" + later[1:]:
        assert "cut off or damaged" in report(first + rest, "--skip-invalid").refusal


def test_zstandard_may_start_with_a_frame_to_skip(report, need):
    frame = need("pyarrow").compress(table().encode(), "zstd", asbytes=True)
    assert report(b"P*M\x18\4\0\0\0" + len(frame).to_bytes(4, "little") + frame).values == CLEAN


def test_the_decimal_mark_can_be_named(report):
    values = report('label,score\n1,"1,234"\n0,980\n', "--decimal", ",", "--logits").values
    assert values == report_of([1, 0], [1.234, 980], logits=True).to_dict()


def test_a_stray_label_that_comes_first_is_not_taken_for_the_negative(report):
    content = table(labels=("ok", "fraud")).replace("\n", "\nunknown,0.5\n", 1)
    assert "third label" in report(content, "--pos-label", "fraud", "--skip-invalid").refusal


def test_a_file_with_no_rows_says_so(report):
    outcome = report("label,score\n")
    assert (outcome.values["n"], outcome.err.endswith("has no rows.\n")) == (0, True)


def test_parquet_columns_of_any_type(report, need):
    pa = need("pyarrow")
    for labels, scores in [
        (Y, SCORE),
        (np.array(Y, bool), [Decimal(str(score)) for score in SCORE]),
        (np.array(Y, float), list(map(str, SCORE))),
        (pa.array([("false", "TRUE")[y] for y in Y]).dictionary_encode(), SCORE),
    ]:
        content = parquet_bytes(need, {"Label": labels, "Score": [9] * 6, "score": scores})
        assert report(content).values == report(gzip.compress(content)).values == CLEAN
    narrow = report(
        parquet_bytes(need, {"label": [1], "score": np.float32([0.7])}), "--threshold", "0.7"
    )
    assert narrow.values["fn"] == 1


def test_bad_parquet_cells(report, need):
    content = parquet_bytes(need, {"label": [*Y, 1, None], "score": [*SCORE, None, 0.5]})
    assert "row 7, column 'score': the cell is empty" in report(content).refusal
    skipping = report(content, "--skip-invalid")
    assert (skipping.values, skipping.err[:23]) == (CLEAN, "Skipped 1 invalid row. ")
    assert skipping.coverage == 6 / 8
    assert "holds a list" in report(parquet_bytes(need, {"label": [[1]], "score": [0.9]})).refusal


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_names_and_paths_stay_text(run, need, tmp_path, kind):
    name = "x'); drop table t; -- $path #1"
    content = {
        "csv": table(header=f"label,{name}").encode(),
        "jsonl": lines().replace("score", name).encode(),
        "parquet": parquet_bytes(need, {"label": Y, name: SCORE}),
    }[kind]
    (tmp_path / "label=9").mkdir()
    (tmp_path / "label=9" / f"p[1]'.{kind}").write_bytes(content)
    (tmp_path / "label=9" / f"p1'.{kind}").write_bytes(content.replace(b"0.73", b"0.01"))
    assert run("report", f"label=9/p[1]'.{kind}", "--score", name, "--json").values == CLEAN


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any name")
@pytest.mark.parametrize("name", ["a\\[b].parquet", "\udcff.parquet"], ids=ascii)
def test_any_path_can_be_read(run, need, tmp_path, name):
    (tmp_path / name).write_bytes(parquet_bytes(need, {"label": Y, "score": SCORE}))
    assert run("report", name, "--json").values == CLEAN


@pytest.fixture
def fingerprints(need, monkeypatch, tmp_path):
    """Those of that content, which are the same from a file, gzipped, and from standard input."""
    sources, path = need("streameval._files.read.sources"), tmp_path / "data"

    def of(name, content):
        path.write_bytes(content)
        with path.open() as stream:
            monkeypatch.setattr(sys, "stdin", stream)
            file = need("streameval._files.read.folders").DataFile(name)
            wanted = need("streameval._files.read.names").Wanted(["label"])
            with sources.open_file(file, wanted, "utf-8", fingerprints=True) as source:
                rows = sum(len(cells.rows) for cells in source.batches)
        return rows, source.hashed.digests(), source.hashed.is_distinctive()

    def fingerprints(content):
        own = of(str(path), content)
        assert own == of(str(path), gzip.compress(content)) == of("-", content)
        return own

    return fingerprints


def digest_of(content):
    return hashlib.sha256(content).hexdigest()[:16]


@pytest.mark.parametrize(("rows", "starts"), [(15, 0), (100, 3), (5000, 8)])
def test_text_has_a_digest_for_each_doubling_that_varies_and_for_the_whole(
    fingerprints, rows, starts
):
    rng = np.random.default_rng(0)
    content = b"label\n" + b"".join(rng.bytes(10).hex().encode() + b"\n" for _ in range(rows))
    digests = [digest_of(content[: 512 << k]) for k in range(starts)]
    assert fingerprints(content) == (rows, [*digests, digest_of(content)], rows > 15)
    plain = b"label\n" + b"1\n" * rows
    assert fingerprints(plain) == (rows, [digest_of(plain)], False)


def test_parquet_has_one_digest_which_covers_every_column(fingerprints, need):
    columns = {"label": [1] * 999, "other": np.random.default_rng(0).random(999)}
    content = parquet_bytes(need, columns)
    assert fingerprints(content) == (999, [digest_of(content)], True)
