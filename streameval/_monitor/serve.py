"""`serve`: one global result from the states that many workers save."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from streameval._accumulators.binary import BinaryMetrics
from streameval._files.origin import Renamed
from streameval._files.problems import InputError, in_options, tell
from streameval._files.reference import Reference
from streameval._inputs.column import path_text
from streameval._inputs.times import SECOND, clock
from streameval._monitor.loop import (
    LINE_COUNTS,
    POLL_SECONDS,
    Chore,
)
from streameval._monitor.server import serving
from streameval._monitor.shards import STATES, Shard, Total, refreshed
from streameval._monitor.signals import stopping_signals
from streameval._page.live import Throttled
from streameval._page.outcome import Outcome
from streameval._reports.layout import Page, format_count, format_duration
from streameval._review.findings import Finding
from streameval._review.judgement import Context
from streameval._review.notes import Source, stale_notes, status_notes
from streameval._review.status import Status
from streameval.integrations.prometheus import Collector
from streameval.integrations.web import application


@dataclass(frozen=True)
class Server:
    """The fields are the options of the same names. Durations are in microseconds."""

    paths: Sequence[str]
    port: int
    host: str
    allow_host: Sequence[str]
    reference: str | None
    renamed: Renamed
    stale_after: int
    refresh: int
    replay: bool
    frequency_weights: bool
    title: str | None

    def run(self) -> None:
        watcher = _ShardWatcher(self)
        with stopping_signals() as signals:
            watcher.refresh()
            chore = Chore(watcher.refresh, self.refresh)
            with serving(
                self.host, self.port, self.allow_host, application(watcher.outcome, watcher)
            ):
                while not signals:
                    time.sleep(POLL_SECONDS)
                    chore.run_if_due()


class _ShardWatcher:
    def __init__(self, settings: Server) -> None:
        self._settings, self._total = settings, Total()
        self._reference = Reference.load(settings.reference, settings.renamed)
        # A counter must not fall when a shard leaves, so each shard's last counts are remembered.
        self._counts: Counter[str] = Counter()
        self._last_counts: dict[str, Counter[str]] = {}
        self._told: set[object] = set()
        self._left: dict[str, tuple[float, Shard]] = {}  # Each shard that is gone, and since when.
        self._review = Throttled(lambda: self._outcome(self._total).review)

    def refresh(self) -> None:
        total = refreshed(self._total, self._settings.paths, self._settings.renamed)
        for shard in total.shards if total is not self._total else ():
            if shard.is_counted:
                self._add_growth(shard)
        self._note_departures(total)
        self._total = total
        self._tell_changes(total)

    def _add_growth(self, shard: Shard) -> None:
        """A shard is known again by its monitor's runs, even if its file has been renamed."""
        runs = [source for source, lines in shard.origin.sources.items() if lines > 1]
        known = (self._last_counts.get(name) for name in (*reversed(runs), shard.path))
        counts, before = _counters(shard.accumulator), next(filter(None, known), Counter[str]())
        self._counts = self._counts + (counts - before)
        self._last_counts |= dict.fromkeys([*runs[-1:], shard.path], counts)

    def _note_departures(self, total: Total) -> None:
        paths, sources = {shard.path for shard in total.shards}, total.origin.sources.keys()
        left = self._left | {
            own.path: (time.time(), own) for own in self._total.shards if own.is_counted
        }
        # A shard that was only renamed, or rolled up into another, has not left.
        self._left = {
            path: (since, shard)
            for path, (since, shard) in left.items()
            if path not in paths and not shard.origin.sources.keys() <= sources
        }

    def _tell_changes(self, total: Total) -> None:
        """Each change in a shard's state is told once."""
        news = {(shard.path, self._state(shard), shard.repeated): shard for shard in total.shards}
        for path, state, repeated in news.keys() - self._told:
            plain = f"{path_text(path)} is {state}" + (f": {repeated}" if repeated else ".")
            tell(self._trouble(news[path, state, repeated]) or plain)
        _, problem = self._usable_reference(total)
        if problem and problem not in self._told:
            tell(problem)
        self._told = {*news, problem}

    def _state(self, shard: Shard) -> str:
        return shard.state(time.time(), self._settings.stale_after / SECOND)

    def _trouble(self, shard: Shard) -> str:
        state, age = self._state(shard), format_duration(time.time() - (shard.saved_at or 0))
        kept = f" Its rows from {age} ago still count." if shard.accumulator is not None else ""
        reasons = {
            "stale": f"it was last saved {age} ago.",
            "unreadable": shard.unreadable + ("" if shard.mismatched else kept),
            "mismatched": f"{shard.mismatched} Its rows are left out.",
        }
        return "" if state == "ok" else f"{path_text(shard.path)} is {state}: {reasons[state]}"

    def _usable_reference(self, total: Total) -> tuple[Any, str]:
        """Shards come and go, so one that does not suit the reference must not end the server."""
        try:
            if total.accumulator is not None:
                return self._reference.suited_to(total.accumulator, total.origin), ""
        except InputError as error:
            return None, f"{error!s} It is not used."
        return None, ""

    def _troubles(self, total: Total) -> Iterator[str]:
        """A sentence for each shard that is unusable, has left, or has stopped getting rows."""
        yield from filter(None, map(self._trouble, total.shards))
        patience = self._settings.stale_after
        for path, (since, shard) in self._left.items():
            # Its rows are missed for as long as they would have been in the window.
            if (age := time.time() - since) * SECOND < max(patience, shard.reach):
                yield f"{path_text(path)} left {format_duration(age)} ago, and its rows with it."
        ends = {shard.path: shard.newest for shard in total.shards if shard.is_counted}
        newest = max((end for end in ends.values() if end is not None), default=None)
        for shard in total.shards if newest is not None else ():
            is_running = self._state(shard) == "ok" and shard.is_counted and shard.origin.lines
            if is_running and (newest or 0) - (end := ends[shard.path] or 0) > patience:
                lag = f"for {format_duration(((newest or 0) - end) / SECOND)}" if end else "yet"
                yield f"{path_text(shard.path)} is still saved, but has had no rows {lag}."

    def _outcome(self, total: Total) -> Outcome:
        settings, (reference, problem) = self._settings, self._usable_reference(total)
        origin, accumulator = total.origin, total.accumulator or BinaryMetrics()
        more = reference, origin.missed, settings.frequency_weights, origin.missed_in
        status = Status(accumulator, self._now(total), *more)
        found = [Finding("shard", text=text) for text in self._troubles(total)]
        gaps = [problem] * bool(problem)
        gaps += ["There is no saved state to show yet."] * (total.accumulator is None)
        context = Context(settings.title, (), not settings.replay, found, gaps, reword=in_options)
        notes = [*status_notes(status), *stale_notes(status, can_replay=True)]
        rows = [[path_text(own.path), self._state(own), _age(own)] for own in total.shards]
        table = Page("Shards", [[["shard", "state", "seconds since saved"], *rows]], [])
        counted = format_count(sum(own.is_counted for own in total.shards), "shard", "shards")
        return Outcome(
            status, context, Source(counted, origin.columns.get("by", ())), notes, [table]
        )

    def _now(self, total: Total) -> int:
        latest = getattr(total.accumulator, "_latest", lambda: None)()
        return latest if self._settings.replay and latest is not None else clock()

    def outcome(self) -> Outcome:
        return self._outcome(self._total)

    def collect(self) -> Iterator[Any]:
        total = self._total
        status = self._outcome(total).status
        for family in Collector(status.fed)._families(total.accumulator and status, self._review()):
            if family.type == "counter":
                count = self._counts[family.name.removeprefix("streameval_")]
                family.samples = [family.samples[0]._replace(value=count)]
            yield family
        ages = GaugeMetricFamily(
            "streameval_shard_age_seconds", "Time since the shard was saved.", labels=["shard"]
        )
        states = GaugeMetricFamily(
            "streameval_shard_state", "1 for the state that it is in.", labels=["shard", "state"]
        )
        lines = {
            name: CounterMetricFamily(f"streameval_{name}", meaning, labels=["shard"])
            for name, meaning in LINE_COUNTS.items()
        }
        for shard in total.shards:
            name, own_state = path_text(shard.path), self._state(shard)
            if shard.saved_at is not None:
                ages.add_metric([name], max(time.time() - shard.saved_at, 0))
            for state in STATES:
                states.add_metric([name, state], state == own_state)
            for key in lines.keys() & shard.origin.lines.keys():
                lines[key].add_metric([name], shard.origin.lines[key])
        yield from (ages, states, *lines.values())


def _counters(accumulator: Any) -> Counter[str]:
    """A shard's share of each counter, under its exported name."""
    stats = accumulator.stats._asdict() if hasattr(accumulator, "stats") else {}
    late = getattr(getattr(accumulator, "accumulator", accumulator), "late", 0)
    names = {"matched", "evicted", "duplicates"} & stats.keys()
    return Counter({f"join_{name}": stats[name] for name in names} | {"late_rows": late})


def _age(shard: Shard) -> str:
    return "" if shard.saved_at is None else f"{max(time.time() - shard.saved_at, 0):,.0f}"
