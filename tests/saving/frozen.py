"""What the files in `tests/fixtures` hold, and the means to alter such a file and seal it again."""

import io
import json
import zipfile
import zlib
from functools import cache
from pathlib import Path

import numpy as np

import streameval as se
from tests.streams import filled, updated
from tests.wrappers.test_late_labels import filled_frozen_join

FIXTURES = Path(__file__).parents[1] / "fixtures"

Y = [int(row * 7 % 10 < 2 + row // 10) for row in range(60)]
SCORE = [row / 59 for row in range(60)]
OLDER = [row * 7 % 20 / 19 for row in range(60)]
WEIGHT = [0.25 * (1 + row % 5) for row in range(60)]
UNEVEN = [0.25 * (1 + row % 7) for row in range(60)]
CLASS = [row * 7 % 11 % 3 for row in range(60)]
WORD = [("dog", "?", "émeu", "cat")[row * 5 % 13 % 4] for row in range(60)]
SCORES = [[SCORE[row], SCORE[row * 7 % 60], row % 4 / 4] for row in range(60)]
COLUMNS = {"word": WORD, "class": CLASS}
MARKS = [[Y[row], CLASS[row] - 1, row % 2] for row in range(60)]
HALF_DAYS = [1_740_000_000 + row * 43_200 for row in range(60)]  # New York's clocks go forward.

# What the files in `fixtures/` hold. They are frozen: add to both, and never change either.
FROZEN = {
    "empty": lambda: se.BinaryMetrics(),
    "exact": lambda: filled(Y * 300, np.float32(SCORE * 300)),
    "weighted": lambda: filled(
        [("ok", "fraudé")[y] for y in Y], SCORE, WEIGHT, pos_label="fraudé", ignore_label="?"
    ),
    "capped": lambda: filled(Y, SCORE, max_bins=16, threshold=0.4),
    "capped_weighted": lambda: filled(
        [2 * y - 1 for y in Y], [4 * s - 2 for s in SCORE], WEIGHT, max_bins=20, logits=True
    ),
    "matrix": lambda: updated(se.ConfusionMatrix(3), CLASS, Y, WEIGHT),
    "matrix_found": lambda: updated(se.ConfusionMatrix(ignore_label="?"), WORD, WORD[::-1]),
    "multiclass": lambda: updated(se.MulticlassMetrics(3, top_k=(1, 2)), CLASS, SCORES),
    "multiclass_capped": lambda: updated(
        se.MulticlassMetrics([2, 0, 1], max_bins=16, ignore_label=0), CLASS, SCORES, WEIGHT
    ),
    "multilabel": lambda: updated(
        se.MultilabelMetrics(["a", "b", "c"], max_bins=16, ignore_label=-1), MARKS, SCORES
    ),
    "sliced": lambda: updated(
        se.Sliced(se.BinaryMetrics(), max_slices=3, keys=["cat"]), Y, SCORE, key=WORD
    ),
    "window": lambda: updated(
        se.TimeWindow(se.ConfusionMatrix(), "1m", "20s", delay=10, max_future=None),
        WORD,
        WORD[::-1],
        time=[row * 37 % 60 * 2.5 for row in range(60)],
    ),
    "rolling": lambda: updated(
        se.Rolling(se.Sliced(se.MulticlassMetrics(3)), 50), CLASS, SCORES, WEIGHT, key=Y
    ),
    "join": lambda: joined(se.BinaryMetrics(max_bins=16)),
    "counts": lambda: filled(Y, SCORE, WEIGHT, ranking=False),
    "counts_multiclass": lambda: updated(
        se.MulticlassMetrics({0: "cat", 1: "dog", 2: "émeu"}, top_k=2, ranking=False), CLASS, SCORES
    ),
    "counts_multilabel": lambda: updated(
        se.MultilabelMetrics(3, ignore_label=-1, ranking=False, class_axis=1), MARKS, SCORES
    ),
    "counts_rolling": lambda: updated(
        se.Rolling(se.MulticlassMetrics(3, top_k=2, ranking=False), 50), CLASS, SCORES
    ),
    "paired": lambda: updated(se.Paired(se.BinaryMetrics()), Y, SCORE, WEIGHT, baseline=OLDER),
    "paired_capped": lambda: updated(
        se.Paired(se.BinaryMetrics(max_bins=16)), Y, SCORE, baseline=OLDER
    ),
    "paired_found": lambda: updated(
        se.Paired(se.ConfusionMatrix(ignore_label="?")), WORD, WORD[::-1], baseline=sorted(WORD)
    ),
    "paired_rolling": lambda: updated(
        se.Rolling(se.Paired(se.MulticlassMetrics(3)), 50), CLASS, SCORES, baseline=SCORES[::-1]
    ),
    "paired_join": lambda: joined(se.Paired(se.BinaryMetrics()), baseline=OLDER),
    "columns": lambda: updated(
        se.Sliced(se.BinaryMetrics(), 5, keys=[{"word": "cat", "class": 9}]), Y, SCORE, key=COLUMNS
    ),
    "columns_rolling": lambda: updated(
        se.Rolling(se.Sliced(se.BinaryMetrics()), 50), Y, SCORE, key=COLUMNS
    ),
    "columns_join": lambda: joined(se.BinaryMetrics(), key=COLUMNS),
    "distribution": lambda: distribution(se.ScoreDistribution(max_bins=16), sample_weight=WEIGHT),
    "distribution_rolling": lambda: distribution(se.Rolling(se.ScoreDistribution(), 50)),
    "distribution_classes": lambda: distribution(
        se.ScoreDistribution(classes=3, max_bins=16), SCORES, sample_weight=WEIGHT
    ),
    "settling_join": lambda: filled_frozen_join(None),
    "squares": lambda: filled(Y, OLDER, UNEVEN),
    "squares_untied": lambda: filled(Y, SCORE, UNEVEN),
    "squares_capped": lambda: filled(Y, OLDER, UNEVEN, max_bins=16, threshold=0.4),
    "squares_counts": lambda: filled(Y, OLDER, UNEVEN, ranking=False),
    "squares_multiclass": lambda: updated(se.MulticlassMetrics(3, top_k=2), CLASS, SCORES, UNEVEN),
    "squares_multilabel": lambda: updated(
        se.MultilabelMetrics(3, max_bins=16, ignore_label=-1), MARKS, SCORES, UNEVEN
    ),
    "squares_paired": lambda: updated(
        se.Paired(se.BinaryMetrics()), Y, OLDER, UNEVEN, baseline=[row[2] for row in SCORES]
    ),
    "periods": lambda: updated(
        se.Periods(se.Sliced(se.BinaryMetrics()), "1w", timezone="America/New_York", keep="2w"),
        Y,
        SCORE,
        key=Y[::-1],
        time=HALF_DAYS,
    ),
    "grouped": lambda: updated(
        se.Grouped(se.Paired(se.BinaryMetrics())), Y, SCORE, UNEVEN, baseline=OLDER, group=CLASS
    ),
    "grouped_classes": lambda: updated(
        se.Grouped(se.ConfusionMatrix(ignore_label="?")), WORD, WORD[::-1], group=sorted(WORD)
    ),
    "one_vs_one": lambda: updated(se.MulticlassMetrics(3, one_vs_one=True), CLASS, SCORES),
    "cell_weights": lambda: updated(
        se.MultilabelMetrics(3, ignore_label=-1), MARKS, SCORES, np.ceil(np.add(SCORES, SCORES))
    ),
    "cell_weights_rolling": lambda: updated(
        se.Rolling(se.MultilabelMetrics(3, ignore_label=-1), 50), MARKS, SCORES, np.ceil(SCORES) * 2
    ),
    "history_join": lambda: with_history(history_join(None)),
    "models_join": lambda: with_one_model(models_join(None)),
}
# These were saved before states kept the squares of their weights.
WITHOUT_SQUARES = [
    "weighted",
    "capped_weighted",
    "matrix",
    "multiclass_capped",
    "counts",
    "paired",
    "distribution",
    "join",
    "paired_join",
    "columns_join",
]


def distribution(accumulator, score=SCORE, **more):
    accumulator.update(score, **more)
    return accumulator


def joined(template, key=WORD, **columns):
    window = se.TimeWindow(se.Sliced(template), "1m", "30s")
    join = se.LabelJoin(window, max_wait=40, max_pending=30)
    join.predict(range(60), SCORE, time=range(60), sample_weight=WEIGHT, key=key, **columns)
    join.label(range(20, 80, 2), Y[:30])
    return join


def models_join(store):
    return se.LabelJoin(se.Sliced(se.BinaryMetrics()), 100, store=store)


def with_one_model(join):
    """Its labels are kept for other models' predictions. Two of those wait under one id."""
    join.predict(range(30), SCORE[:30], time=0, key="old")
    join.predict(29, 0.5, time=0, key="new")
    join.label(range(20), Y[:20])
    return join


def history_join(store):
    history = {"every": "1w", "timezone": "America/New_York", "keep": "2w"}
    fed, unlabelled = (
        se.TimeWindow(template, "2d", "1d", **history)
        for template in (se.Sliced(se.BinaryMetrics()), se.ScoreDistribution())
    )
    return se.LabelJoin(fed, "9d", unlabelled=unlabelled, store=store)


def with_history(join, between=lambda: None):
    """The frozen store had checkpoints between these steps, and so has two frames."""
    join.predict(range(60), SCORE, time=HALF_DAYS, key=Y[::-1])
    between()
    join.label(range(30, 60, 2), Y[30::2])
    return join


@cache
def bytes_of(name):
    """The frozen state of that name, as this release saves it."""
    return FROZEN[name]().to_bytes()


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def sealed(members, compression=zipfile.ZIP_STORED):
    """A well-formed file, written from the documentation alone."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.comment = bytes(25)
    body = stream.getvalue()[:-25]
    return body + b"%08x streameval crc32" % zlib.crc32(body)


def rewritten(name, **changes):
    """A frozen state with entries replaced, mapped by a function, or (arrays) removed by None."""
    with np.load(io.BytesIO(bytes_of(name))) as saved:
        arrays = dict(saved)
    header = json.loads(arrays.pop("streameval.json"))
    for key, change in changes.items():
        places = (header, header["settings"], header["fields"])
        place = next((place for place in places if key in place), arrays)
        place[key] = change(place[key]) if callable(change) else change
    members = {
        f"{key}.npy": array if isinstance(array, bytes) else npy(array)
        for key, array in arrays.items()
        if array is not None
    }
    return sealed({"streameval.json": json.dumps(header), **members})
