"""The lines that go with a report: on a window, on a join, and on names that look alike."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

from streameval._inputs.column import listed
from streameval._inputs.times import format_time
from streameval._join.matching import JoinStats
from streameval._reports.classes import MOST_NAMES
from streameval._reports.layout import format_count, format_name, format_share
from streameval._reports.matrix import ConfusionReport
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport
from streameval._review.sentences import percent
from streameval._review.status import LEAST_COVERAGE, Status, main_estimates, summary_of_scores
from streameval._wrappers.time_window import TimeWindow

# Names look alike if they differ only in spaces, quotes, unseen characters or a number's zeros.
_NOISE = re.compile(r"[\s\x00-\x1f\u200b-\u200f\u2018-\u201f'\"`]+|\.0*$|^0+(?=\d+$)")


class Source(NamedTuple):
    """What was evaluated, in words for the top of the page."""

    text: str
    by: Sequence[str] = ()  # These are the slices' columns, where they are known.


def status_notes(status: Status) -> list[str]:
    """What a report does not show: the window, the join, and what is known before the labels."""
    notes = [] if status.window is None else [_window_note(status.window, status.now)]
    notes += [] if status.stats is None else [join_note(status.stats)]
    if status.has_default_label:
        notes[-1] += " The expired ones count with the default label."
    values = {key: format_share(value) for key, value in status.scopes[0].values().items()}
    if (unlabelled := status.scopes[0].unlabelled) is not None:
        notes.append(_unlabelled_note(unlabelled))
    if "drift/psi" in values:
        notes.append(
            f"Drift from the reference: psi {values['drift/psi']}, ks {values['drift/ks']}."
        )
    if keys := main_estimates(values):
        shown = (f"{key} {values[f'estimate/{key}']}" for key in keys)
        notes.append(f"Estimated without labels: {', '.join(shown)}.")
    return notes


def _unlabelled_note(scores: Any) -> str:
    shares = {name: part.predicted_rate for name, part in getattr(scores, "per_class", {}).items()}
    commonest = sorted(shares, key=lambda name: -shares[name])[:MOST_NAMES]
    values = summary_of_scores(scores)
    values |= {f"predicted as {format_name(name)}": shares[name] for name in commonest}
    texts = "".join(f", {key} {format_share(value)}" for key, value in values.items())
    return f"Before labels: {format_count(scores.n, 'prediction', 'predictions')}{texts}."


def stale_notes(status: Status, can_replay: bool) -> list[str]:
    """A note if the window is empty because all rows are older than it."""
    if (window := status.window) is None or (newest := window._latest()) is None:
        return []
    start, _ = window._edges(status.now) or (newest, newest)
    hint = " For old data, pass --replay." if can_replay else ""
    return [f"The newest row is from {format_time(newest)}.{hint}"] if newest < start else []


def coverage_notes(status: Status) -> list[str]:
    if not status.missed:
        return []
    lacking = format_count(status.missed, "row is", "rows are")
    note = f"Coverage is {percent(status.coverage)}: {lacking} invalid, late or without a label."
    doubt = f"{note} The metrics may not stand for them."
    return [doubt if status.coverage < LEAST_COVERAGE else note]


def _window_note(window: TimeWindow, now: int | None) -> str:
    edges = window._edges(now)
    if edges is None:
        return "The window has seen no rows."
    late = format_count(window.late, "row", "rows")
    return (
        f"The window covers {format_time(edges[0])} to {format_time(edges[1])}; {late} came late."
    )


def join_note(stats: JoinStats) -> str:
    *counts, match_rate = stats
    named = zip(stats._fields, counts, strict=False)
    texts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in named)
    return f"{texts}; match rate {format_share(match_rate)}."


def doubts_logits(status: Status) -> bool:
    """Whether the scores are declared as logits, but look like probabilities."""
    sources = [source._snapshot() for source in (status.fed, status.unlabelled_source) if source]
    return any(codec.warning(state) for codec, state, _ in sources)


def doubts_about(status: Status) -> list[str]:
    """What suggests that the rows were not read as they were meant."""
    logits = "Every score lies within [0, 1]. Leave out logits=True if they are probabilities."
    return ([logits] if doubts_logits(status) else []) + _lookalike_notes(status.report)


def _lookalike_notes(report: Any) -> list[str]:
    """Names that are probably one, spelled in two ways. They stay apart, as that can be meant."""
    if not isinstance(report, SlicedReport):
        return _lookalike_note("classes", chain(*(part.classes for part in _matrices(report))))
    columns = zip(*report, strict=True) if report._columns else [report]
    notes = [note for keys in columns for note in _lookalike_note("slices", keys)]
    return notes + (_lookalike_notes(report.overall) if _matrices(report.other) else [])


def _lookalike_note(noun: str, names: Iterable[object]) -> list[str]:
    alike = list(chain(*_lookalikes(names)))
    return [f"These {noun} look alike, but are counted apart: {listed(alike)}."] if alike else []


def require_spelled_alike(report: Any) -> None:
    """If the labels have one spelling and the predictions another, right rows count as wrong."""
    for matrix in _matrices(getattr(report, "overall", report)):
        for names in _lookalikes(parts := matrix.per_class):
            labels = {name for name in names if parts[name].tp + parts[name].fn}
            predictions = {name for name in names if parts[name].tp + parts[name].fp}
            if labels and predictions and labels.isdisjoint(predictions):
                raise ValueError(
                    f"the classes {listed(names)} look alike, but each is only among the labels or "
                    "only among the predictions. Spell them the same in both columns."
                )


def _matrices(report: Any) -> list[Any]:
    """The report's models that are confusion matrices, whose classes can come from the rows."""
    models = report._reports if isinstance(report, PairedReport) else [report]
    return [model for model in models if isinstance(model, ConfusionReport)]


def _lookalikes(names: Iterable[object]) -> list[list[Any]]:
    """The groups of several names that look alike."""
    spellings: dict[str, list[object]] = {}
    for name in dict.fromkeys(names):
        plain = _NOISE.sub("", unicodedata.normalize("NFKC", str(name)).casefold())
        spellings.setdefault(plain, []).append(name)
    return [group for group in spellings.values() if len(group) > 1]
