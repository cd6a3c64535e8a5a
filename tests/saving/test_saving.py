"""Saved states: frozen files still open, states come back equal, and a save is all or nothing."""

import io
import json
import os
import pickle
import re
import signal
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

import streameval as se
from tests.saving.frozen import FIXTURES, FROZEN, WITHOUT_SQUARES, models_join, rewritten
from tests.streams import binary_rows, feed, filled, spread_scores, updated, wild_weights

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits, modes and links")


@pytest.mark.parametrize("name", FROZEN)
def test_format_1_still_opens(name):
    loaded, fresh = se.load(FIXTURES / "format_1" / f"{name}.npz"), FROZEN[name]()
    assert (loaded, repr(loaded)) == (fresh, repr(fresh))
    assert se.from_bytes(rewritten(name)) == fresh  # This file follows only the documentation.

    def shown(accumulator):
        report = accumulator.compute()
        if name not in WITHOUT_SQUARES or "paired" not in name:
            return str(report)
        tests = "/low", "/high", "/p_value"
        return {key: own for key, own in report.to_dict().items() if not key.endswith(tests)}

    assert shown(loaded) == shown(fresh)
    if not name.endswith(("rolling", "join")):
        assert shown(loaded + fresh) == shown(fresh + fresh)


def intervals_of(accumulator, **options):
    """Each metric's interval as text, or why it has none. One slice or class stands for all."""
    report, found = accumulator.compute(), {}
    keys = {re.sub("(slice|class)/[^/]+", "", key): key for key in report.scalars()}
    # Older multilabel states lack the samples average, which has no interval anyway.
    for key in (key for key in keys.values() if not key.startswith("samples/")):
        try:
            found[key] = str(np.round(report.interval(key, **options), 9))
        except ValueError as error:
            found[key] = str(error)
    return found


@pytest.mark.parametrize("name", [name for name in FROZEN if name.startswith("squares")])
def test_saved_squares_give_the_same_intervals(name):
    loaded = se.load(FIXTURES / "format_1" / f"{name}.npz")
    intervals = intervals_of(loaded)
    assert intervals == intervals_of(FROZEN[name]())
    assert intervals != intervals_of(loaded, frequency_weights=True)


@pytest.mark.parametrize("name", WITHOUT_SQUARES)
def test_weights_saved_without_squares_lack_only_their_sampling_intervals(name):
    loaded, fresh = se.load(FIXTURES / "format_1" / f"{name}.npz"), FROZEN[name]()
    if not name.endswith("join"):  # The gap must survive a merge with newer rows, and a save.
        loaded, fresh = se.from_bytes((fresh + loaded).to_bytes()), fresh + fresh
    as_frequencies = intervals_of(fresh, frequency_weights=True)
    assert intervals_of(loaded, frequency_weights=True) == as_frequencies
    expected = intervals_of(fresh)
    lacking = {key: found for key, found in intervals_of(loaded).items() if found != expected[key]}
    assert lacking
    for key, reason in lacking.items():
        assert reason.startswith(f"there is no interval of {key!r}: some rows were saved by")


def test_weights_saved_without_squares_give_no_cautious_threshold_and_no_test():
    report = se.load(FIXTURES / "format_1" / "paired.npz").compute()
    with pytest.raises(ValueError, match=r"no interval of 'recall'.*frequency_weights=True"):
        report.model.threshold_for(recall=0.5, confidence=0.9)
    for key in ("roc_auc", "brier", "accuracy", "f1"):
        with pytest.raises(ValueError, match=f"no interval of '{key}'"):
            report.difference(key)
        expected = FROZEN["paired"]().compute().difference(key, frequency_weights=True)
        assert report.difference(key, frequency_weights=True) == expected
    assert "No model is said to be ahead" in str(report)


@pytest.mark.parametrize(
    "name", ["exact", "capped", "counts_multiclass", "one_vs_one", "paired_capped", "paired_found"]
)
def test_rows_without_weights_are_saved_as_they_always_were(name):
    assert FROZEN[name]().to_bytes() == (FIXTURES / "format_1" / f"{name}.npz").read_bytes()


def test_a_format_1_pickle_still_opens():
    frozen = (FIXTURES / "format_1" / "capped.pickle").read_bytes()
    assert pickle.loads(frozen) == FROZEN["capped"]()
    assert b"streameval._" not in pickle.dumps(FROZEN["capped"]())


def test_numpy_reads_the_container_as_documented():
    with np.load(io.BytesIO(filled([0, 1, 1], [0.25, 0.25, 0.5]).to_bytes())) as saved:
        header = json.loads(saved["streameval.json"])
        columns = [saved[name].tolist() for name in ("scores", "positives", "negatives")]
    assert (header["format"], header["fields"]) == (1, {"rows": 3, "negative_label": 0})
    assert columns == [[0.25, 0.5], [1, 1], [1, 0]]


@pytest.mark.parametrize("max_bins", [None, 16])
@given(rows=binary_rows(wild_weights, spread_scores, max_size=80))
def test_any_weights_come_back(max_bins, rows):
    metrics = se.BinaryMetrics(max_bins=max_bins, threshold=0.3)
    for start in range(0, len(rows), 7):
        feed(metrics, rows[start : start + 7]).compute()
    restored = se.from_bytes(metrics.to_bytes())
    assert restored == metrics
    assert restored.to_bytes() == metrics.to_bytes()


def test_states_that_differ_only_in_a_saved_field_are_unequal():
    one, other = (
        updated(se.Grouped(se.BinaryMetrics()), [1, 1], [0.5, 0.5], group=["a", name])
        for name in "bc"
    )
    assert one != other


def test_huge_counts_come_back():
    metrics = filled(1, 0.9)
    for _ in range(62):
        metrics.merge(metrics)
    metrics.update(0, 0.1)
    assert se.from_bytes(metrics.to_bytes()).compute().n == 2**62 + 1


def test_a_restored_accumulator_keeps_its_labels():
    restored = se.from_bytes(filled([-1, 1], [0.2, 7]).to_bytes())
    with pytest.raises(ValueError, match="third label"):
        restored.update(0, 0.5)


def test_spelled_out_defaults_give_the_same_bytes_in_any_order():
    plain, spelled = filled(1, 0.9), filled(2, 7, pos_label=1, threshold=0.5)
    assert (plain + spelled).to_bytes() == (spelled + plain).to_bytes()
    plain.load_state_dict(spelled.state_dict())
    assert se.from_bytes(plain.to_bytes()).compute().fp == 1


@posix_only
@pytest.mark.parametrize("killed", [False, True], ids=["out of space", "killed"])
def test_a_save_that_stops_halfway_leaves_the_old_file(tmp_path, killed):
    """At the file size limit the kernel fails the write, or kills the process if it may."""
    old, path = FROZEN["capped"](), tmp_path / "state.npz"
    old.save(path)
    program = f"""
import resource, signal, sys, numpy as np, streameval as se
metrics = se.BinaryMetrics()
metrics.update(np.ones(50_000), np.linspace(0, 1, 50_000))
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
metrics.save(sys.argv[1])
"""
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert se.load(path) == old
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert f"File too large: {str(path)!r}" in done.stderr
        assert list(tmp_path.iterdir()) == [path]


@posix_only
def test_saving_keeps_links_and_modes(tmp_path):
    path, link = tmp_path / "state.npz", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    FROZEN["exact"]().save(link)
    assert se.load(path) == FROZEN["exact"]()
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_saving_syncs_the_file_and_then_its_folder(tmp_path, monkeypatch):
    path, synced, fsync = tmp_path / "state", [], os.fsync

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, path.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    se.BinaryMetrics().save(path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


def test_saving_to_a_bad_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"state\.npz"):
        se.BinaryMetrics().save(tmp_path / "missing" / "state.npz")
    with pytest.raises(ValueError, match="not a regular file"):
        se.BinaryMetrics().save(tmp_path)


def test_saving_never_replaces_a_joins_store(tmp_path):
    models_join(path := tmp_path / "store").close()
    before = path.read_bytes()
    with pytest.raises(ValueError, match="the store of a join"):
        se.BinaryMetrics().save(path)
    assert path.read_bytes() == before
