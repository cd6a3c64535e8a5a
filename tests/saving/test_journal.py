"""Checkpoints that append only the panes that changed, in a file and in a join's store."""

import os
import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streameval as se
from streameval._saving.archive import JOURNAL_START
from streameval._saving.journal import JournalFile
from tests.cases import CASES
from tests.saving.frozen import FIXTURES, FROZEN, history_join, models_join, rewritten
from tests.streams import cut_up, feed, seeds, updated
from tests.wrappers.test_late_labels import give, stream

DAY = 86_400
HEADER = len(JOURNAL_START) + 16
# The cases take the two kinds of limits in turn.
WITH_PANES = list(
    zip(
        (name for name in CASES if name.startswith(("Time", "Periods"))),
        cycle(["tiny limits", "real limits"]),
    )
)


def save(journal, accumulator):
    journal.save(lambda: accumulator._record(accumulator._snapshot(), {}))


def days_of(count, rows=200):
    score = np.random.default_rng(0).random(count * rows)
    window = se.TimeWindow(se.BinaryMetrics(), "2h", "1h", every="1d")
    return updated(window, score > 0.5, score, time=np.arange(count).repeat(rows) * DAY)


def written_in_three_frames(path):
    """The file's bytes and the state, after each."""
    journal, window, steps = JournalFile(path), days_of(3, 150), []
    for day in (2, 0, 3):
        save(journal, updated(window, 1, 0.25, time=day * DAY))
        steps.append((path.read_bytes(), window.copy()))
    return steps


@pytest.fixture
def steps(tmp_path):
    return written_in_three_frames(tmp_path / "journal")


@pytest.mark.filterwarnings("ignore:every score lies within")
@pytest.mark.parametrize(("name", "limits"), WITH_PANES, indirect=["limits"])
@settings(max_examples=8)
@given(data=st.data(), random=seeds)
def test_a_file_loads_equal_after_every_step(name, limits, tmp_path, data, random):
    case, journal = CASES[name], JournalFile(tmp_path / "journal")
    accumulator = case.build()
    for batch in cut_up(data.draw(case.rows), random):
        feed(accumulator, batch, random)
        step = random.choice(["compute", "copy", "copy", "reset", "merge"])
        getattr(accumulator, step)(*[accumulator] * (step == "merge"))
        save(journal, accumulator)
        assert se.load(tmp_path / "journal").to_bytes() == accumulator.to_bytes()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda inner: se.TimeWindow(inner, 20, 5, delay=10, every=10, keep=40),
        lambda inner: se.Periods(inner, 10),
    ],
    ids=["window", "periods"],
)
@settings(max_examples=5)
@given(random=seeds)
def test_a_store_loads_equal_after_every_step(wrap, random):
    def build(store):
        scores = wrap(se.ScoreDistribution())
        return se.LabelJoin(wrap(se.BinaryMetrics()), 10, unlabelled=scores, store=store)

    with tempfile.TemporaryDirectory() as folder:
        path, memory = Path(folder, "store"), build(None)
        with closing(build(path)) as stored:
            for batch in filter(None, cut_up(stream(random, 40), random)):
                give(stored, batch)
                give(memory, batch)
                stored.checkpoint()
                with closing(build(shutil.copy(path, Path(folder, "copy")))) as loaded:
                    assert loaded == memory
                    assert loaded._parts == memory._parts


def test_a_file_grows_by_what_changed_until_it_has_doubled(tmp_path):
    path, window, files = tmp_path / "journal", days_of(40), []
    journal = JournalFile(path)
    for step in range(40):
        save(journal, updated(window, 1, 0.25, time=step * DAY))
        window.periods.compute().overall.roc_curve()  # A read changes no pane.
        files.append(path.read_bytes())
    whole, sizes = len(window.to_bytes()), list(map(len, files))
    assert files[5][HEADER:].startswith(files[0][HEADER:])
    assert 0 < np.diff(sizes[:6]).min() <= np.diff(sizes).max() < whole / 10
    assert np.diff(sizes).min() < -whole / 2
    assert max(sizes) < 2.2 * whole
    assert se.load(path) == window


def test_a_store_grows_by_what_changed_until_it_has_doubled(tmp_path):
    with closing(se.LabelJoin(days_of(40), 60, store=tmp_path / "db")) as join:
        sizes = []
        for step in range(40):
            join.predict(step, 0.25, time=40 * DAY)
            join.label(step, 1)
            join.checkpoint()
            sizes.append(join._backlog._value("SELECT sum(length(state)) FROM checkpoint"))
    assert np.diff(sizes).max() < sizes[0] / 10
    assert np.diff(sizes).min() < -sizes[0] / 2


def test_a_frame_that_was_never_committed_is_left_out(steps):
    (before, state), (after, _) = steps[-2:]
    assert len(after) > len(before)
    for size in (*range(len(before), len(after), 199), len(after)):
        assert se.from_bytes(before[:HEADER] + after[HEADER:size]) == state


def test_truncation_is_named_even_between_frames(steps):
    data = steps[-1][0]
    for size in (*range(HEADER + 9), *range(0, len(data), 97), len(steps[0][0]), len(data) - 1):
        with pytest.raises(ValueError, match="is truncated"):
            se.from_bytes(data[:size])


def test_an_altered_byte_is_refused(steps):
    data, second = steps[-1][0], len(steps[0][0])
    for at in (*range(HEADER + 9), *range(second - 30, second + 9), *range(0, len(data), 97)):
        with pytest.raises(ValueError, match=r"altered|truncated|impossible|newer"):
            se.from_bytes(data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :])


def test_newer_versions_are_named(steps, tmp_path):
    data = steps[-1][0]
    with pytest.raises(ValueError, match=r"newer release.*journal has version 2"):
        se.from_bytes(JOURNAL_START + (2).to_bytes(8) + data[HEADER - 8 :])
    history_join(tmp_path / "db").close()
    with closing(sqlite3.connect(tmp_path / "db")) as store:
        store.execute("PRAGMA user_version = 3")
    with pytest.raises(ValueError, match=r"newer release.*store has version 3"):
        history_join(tmp_path / "db")


def test_a_pane_that_is_on_no_shelf_is_named():
    data = rewritten("periods", fields=lambda own: own | {"shelved": [0] * len(own["panes"])})
    with pytest.raises(ValueError, match=r"impossible: .*panes are not all there"):
        se.from_bytes(data)


@pytest.mark.parametrize("touch", [os.remove, se.BinaryMetrics().save], ids=["removed", "replaced"])
def test_a_file_that_another_has_touched_is_written_whole(tmp_path, touch):
    journal, window = JournalFile(path := tmp_path / "journal"), days_of(3)
    save(journal, window)
    touch(path)
    save(journal, updated(window, 1, 0.25, time=0))
    assert se.load(path) == window


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace a file that is being read")
def test_a_reader_always_finds_a_whole_state(tmp_path, eager_thread_switches):
    journal, window, seen = JournalFile(path := tmp_path / "journal"), days_of(9), []
    save(journal, window)

    def write():
        for step in range(40):
            save(journal, updated(window, 1, 0.25, time=step % 9 * DAY))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done():
            seen.append(se.load(path).periods.compute().n)
        writer.result()
    assert seen == sorted(seen)
    assert se.load(path) == window


def test_journal_1_still_opens(steps):
    frozen = FIXTURES / "journal_1" / "window.journal"
    assert frozen.read_bytes().count(b"streameval crc32") == 3
    assert se.load(frozen) == steps[-1][1]


def test_a_frozen_store_has_labels_for_another_model(tmp_path):
    with closing(models_join(shutil.copy(FIXTURES / "store_2" / "models.db", tmp_path))) as join:
        assert join == FROZEN["models_join"]()
        join.predict(range(20), [0.5] * 20, time=1, key="new")
        join.label(29, 1)
        assert {key: part.n for key, part in join.compute().items()} == {"new": 21, "old": 21}


def test_store_2_still_opens(tmp_path):
    path, fresh = shutil.copy(FIXTURES / "store_2" / "join.db", tmp_path), FROZEN["history_join"]()
    assert Path(path).read_bytes().count(b"streameval crc32") == 2
    for name in (59, 57):
        with closing(history_join(path)) as loaded:
            assert (loaded, loaded._parts) == (fresh, fresh._parts)
            for join in (loaded, fresh):
                join.label(name, 1)
