"""No output replaces what it should not, and no row counts twice or blends with unlike ones."""

import gzip
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.cli.conftest import as_lines
from tests.streams import updated

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
ROW = as_lines({"id": 1, "label": 1, "score": 0.9, "o": 0})


def rows(seed, count=400):
    scores = np.random.default_rng(seed).random(count)
    return "label,score,other,k\n" + "".join(f"{int(s > 0.4)},{s},{s},a\n" for s in scores)


@pytest.fixture
def days(run):
    """Saves three days of 400 rows each, and gives a function that merges."""
    for seed, name in enumerate("abc"):
        Path(f"{name}.csv").write_text(rows(seed))
        run("report", f"{name}.csv", "--save", name)
    return lambda *arguments: run("merge", *arguments, "--json")


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("monitor --checkpoint new --save new", "the --checkpoint too"),
        ("monitor --id id --store db --checkpoint ./db", "the --store too"),
        ("monitor --reference state --save state", "an input"),
        ("monitor --id id --store db --checkpoint a.csv", "no saved state"),
        ("report --csv a.csv b.csv", "no table"),
        ("report --html a.csv b.csv", "no page"),
        ("report --findings a.csv b.csv", "no list of findings"),
        ("report --save a.csv b.csv", "no saved state"),
        ("report b.csv --save db", "no saved state"),
        ("report b.csv --save checkpoint", "a monitor's checkpoint"),
        ("merge checkpoint --save checkpoint", "a monitor's checkpoint"),
        ("report b.csv --html new --csv new", "the --html too"),
    ],
)
def test_an_output_replaces_only_its_own_kind(run, call, reason):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text(rows(0, 9))
    run("monitor", "--id", "id", "--store", "db", "--checkpoint", "checkpoint", stdin=ROW)
    Path("empty").touch()
    for _ in range(2):
        outputs = "--save", "state", "--html", "empty", "--csv", "table"
        assert run("report", "a.csv", *outputs).status == 0

    def files():
        return {path: path.read_bytes() for path in Path().iterdir() if path.name != "stdin"}

    before = files()
    assert f"which is {reason}" in run(*call.split()).refusal
    assert files() == before


def test_a_state_that_others_contain_counts_once(days, run):
    shutil.copy("a", "copy")
    days("a", "b", "--save", "week")
    Path("again.csv.gz").write_bytes(gzip.compress(Path("c.csv").read_bytes()))
    run("report", "again.csv.gz", "--save", "again")
    run("report", "-", "--save", "piped", stdin=rows(2))
    expected = run("report", "a.csv", "b.csv", "c.csv", "--json").values
    names = ["a", "./a", "copy", "b", "week", "c", "again", "piped"]
    for order in (names, names[::-1]):
        assert days(*order, "--save", "all").values == expected
        assert "week: its rows are in all too" in days(*order, "all").err


def test_a_running_total(days):
    shutil.copy("a", "total")
    counts = [days("total", day, "--save", "total").values["n"] for day in "bbca"]
    assert counts == [800, 800, 1200, 1200]


def test_states_that_overlap_in_part_are_refused(days, run):
    days("a", "b", "--save", "ab")
    run("report", "b.csv", "c.csv", "--save", "bc")
    assert "bc: some of its rows are in ab too" in days("ab", "bc").refusal
    Path("rotated.csv").write_text(rows(0, 900))  # The log has grown.
    run("report", "rotated.csv", "--save", "grown")
    assert "some of its rows" in days("a", "grown").refusal
    assert "some of its rows" in days("grown", "a").refusal


def test_the_same_predictions_with_more_labels_overlap(run):
    Path("p.csv").write_text("id,score\n1,0.9\n2,0.1\n")
    for name, labels in (("early", "1,1\n"), ("late", "1,1\n2,0\n")):
        run(
            "report",
            "p.csv",
            "--labels",
            "-",
            "--id",
            "id",
            "--save",
            name,
            stdin=f"id,label\n{labels}",
        )
    assert "some of its rows" in run("merge", "early", "late").refusal


def test_small_files_that_are_equal_by_chance_all_count(run):
    for name in "ab":
        Path(f"{name}.csv").write_text("label,score\n1,0.9\n")
        run("report", f"{name}.csv", "--save", name)
    assert run("merge", "a", "b", "--json").values["n"] == 2


def test_the_librarys_states_and_checkpoints(days, run):
    updated(se.BinaryMetrics(), [0, 1, 1], [0.12, 0.34, 0.56]).save("own")
    shutil.copy("own", "copy")
    assert days("own", "copy", "a", "--save", "total").values["n"] == 403
    assert days("total", "own").values["n"] == 403
    for name in ("older", "newer"):
        run("monitor", "--checkpoint", "live", stdin=ROW)
        shutil.copy("live", name)
    assert days("older", "live", "newer").values["n"] == 2


@pytest.mark.parametrize("option", ["--score", "--by", "--weight"])
def test_other_columns_do_not_blend(days, run, option):
    run("report", "a.csv", option, "score", "--save", "a")
    run("report", "b.csv", option, "other", "--save", "b")
    assert f"b: its {option} was 'other', but is 'score' in a" in days("a", "b").refusal
    assert days("a", "b", "--renamed", "other=score", "--save", "a").values["n"] == 800
    assert days("a", "b", "--renamed", "other=score").values["n"] == 800


def test_a_reference_must_mean_the_same(days, run):
    def monitor(reference, *options):
        line = as_lines({"label": 1, "score": 0.9, "other": 0.9, "k": "a", "j": "a"})
        return run("monitor", "--reference", reference, *options, "--json", stdin=line)

    updated(se.BinaryMetrics(), [0, 1], [0.2, 0.9]).save("own")
    for reference in ("a", "own"):
        refusal = monitor(reference, "--pos-label", "0", "--neg-label", "1").refusal
        assert "its --pos-label was '1', but is '0' here" in refusal
    assert "its --score was 'score'" in monitor("a", "--score", "other").refusal
    assert monitor("a", "--score", "other", "--renamed", "score=other").status == 0
    run("report", "a.csv", "--by", "k", "--save", "sliced")
    assert "slice/a/drift/ks" in monitor("sliced", "--by", "k").values
    assert "slice/a/drift/ks" not in monitor("sliced", "--by", "j").values


SHARDS = [("True,True", "False,True"), ("1,1", "0,Unknown"), ("Unknown,False",), ("1,0",)]


def test_no_order_of_the_shards_changes_the_classes(run):
    for at, shard in enumerate(SHARDS):
        Path(f"{at}.csv").write_text("\n".join(["label,pred", *shard]))
        run("report", f"{at}.csv", "--pred", "pred", "--save", at)
    truth = ["true", "false", "true", "false", "Unknown", "true"]
    predicted = ["true", "true", "true", "Unknown", "false", "false"]
    expected = se.ConfusionMatrix().evaluate(truth, predicted).to_dict()
    for order in list(permutations("0123"))[::5]:
        files = [f"{name}.csv" for name in order]
        assert run("report", *files, "--pred", "pred", "--json").values == expected
        run("merge", *order[:2], "--save", "half")
        assert run("merge", "half", *order[2:], "--json").values == expected


@pytest.mark.parametrize("keeper", ["--checkpoint", "--store"])
@pytest.mark.parametrize("default", [(), ("--default-label", "0", "--max-wait", "1s")])
def test_nor_does_a_restart(run, keeper, default):
    made = [{"id": n, "pred": p, "t": 0} for n, p in enumerate([1, 0, "abstain"])]
    labels = [{"id": n, "label": y} for n, y in enumerate([True, False, True])]
    options = "monitor", "--id", "id", "--pred", "pred", "--time", "t", "--replay", *default
    for at, halves in enumerate([(made, labels), (labels, made)]):
        for lines in (*halves, [{"id": 9, "pred": 1, "t": 9}]):
            outcome = run(*options, keeper, at, "--json", stdin=as_lines(*lines))
        assert (outcome.values["accuracy"], outcome.values["class/true/recall"]) == (2 / 3, 0.5)


@pytest.mark.parametrize(
    ("fixture", "labels", "rows"),
    [("monitor_codes", ["01", "02"], 2), ("monitor_spellings", [True], 3)],
)
def test_the_classes_of_released_checkpoints(run, fixture, labels, rows):
    """The first took codes for numbers. The second has both 1 and true, and an accuracy of 0.5."""
    shutil.copy(FIXTURES / f"{fixture}.npz", "c")
    lines = as_lines(*({"id": n, "label": y} for n, y in enumerate(labels)))
    options = "monitor", "--id", "id", "--pred", "pred", "--time", "t", "--replay", "--json"
    values = run(*options, "--checkpoint", "c", stdin=lines).values
    assert (values["n"], values["accuracy"]) == (rows, 1)


def test_frozen_origins(run):
    shutil.copy(FIXTURES / "monitor_origin.npz", "c")
    options = "--time", "t", "--replay", "--offset", "o", "--partition", "p", "--partition", "q"
    old = {"label": 1, "score": 0.9, "t": 9000, "o": 0, "p": "x", "q": 1}
    outcome = run("monitor", *options, "--checkpoint", "c", "--json", stdin=as_lines(old))
    assert (outcome.values["n"], outcome.coverage) == (1, 1 / 3)
    refusal = run(
        "monitor", *options, "--checkpoint", "c", stdin=as_lines(old | {"t": 9001})
    ).refusal
    assert "time is later" in refusal
    content = (
        "label,score\n" + "".join(f"{n % 2},{n * 0.618034 % 1}\n" for n in range(300)) + "1,\n"
    )
    run("report", "-", "--skip-invalid", "--save", "again", stdin=content)
    outcome = run("merge", FIXTURES / "report_origin.npz", "again", "--json")
    assert (outcome.values["n"], outcome.coverage) == (300, 300 / 301)


def test_files_that_only_start_alike_or_have_no_rows_do_not_overlap(run):
    Path("empty.csv").write_text("label,pred\n")
    for name, zeros in (("mon", 3000), ("tue", 3100)):
        Path(f"{name}.csv").write_text("label,pred\n" + "0,0\n" * zeros + "1,1\n" * 50)
        run("report", f"{name}.csv", "empty.csv", "--pred", "pred", "--save", name)
    assert run("merge", "mon", "tue", "--json").values["n"] == 6200


def test_copies_of_files_and_of_predicted_labels(days, run):
    shutil.copy("a.csv", "a (1).csv")
    assert "a (1).csv is a copy of a.csv" in run("report", "a.csv", "a (1).csv").refusal
    assert "copy of" in run("report", "a.csv", "-", stdin=rows(0)).refusal
    pairs = np.random.default_rng(0).integers(2, size=(2000, 2))
    content = "label,pred\n" + "".join(f"{y},{pred}\n" for y, pred in pairs)
    for name in "xy":
        run("report", "-", "--pred", "pred", "--save", name, stdin=content)
    assert days("x", "y").values["n"] == 2000


def test_a_store_replaces_only_its_own_copy(days, run):
    monitor = "monitor", "--id", "id"
    run(*monitor, "--checkpoint", "other", stdin=ROW)
    for _ in range(2):
        assert run(*monitor, "--store", "db", "--checkpoint", "own", stdin=ROW).status == 0
    for name in ("other", "a"):
        assert (
            "no copy of this store" in run(*monitor, "--store", "db", "--checkpoint", name).refusal
        )


@pytest.mark.parametrize(("lines", "is_whole"), [(5, True), (6, False)])
def test_a_total_holds_a_checkpoint_only_up_to_the_lines_that_it_merged(need, lines, is_whole):
    origin = need("streameval._files.origin")
    sources = {"total": {"run": 5, "another run": 9}, "checkpoint": {"run": lines}}
    origins = {path: origin.Origin(sources=own) for path, own in sources.items()}
    assert origin.repeats_among(origins) == {"checkpoint": ("total", is_whole)}


def test_a_merged_window_is_read_at_the_clocks_time_unless_replayed(run):
    line = as_lines({"label": 1, "score": 0.9, "t": 1_700_000_000})
    run("monitor", "--time", "t", "--replay", "--save", "window", stdin=line)
    assert run("merge", "window", "--json").values["n"] == 0
    assert run("merge", "window", "--json", "--replay").values["n"] == 1
