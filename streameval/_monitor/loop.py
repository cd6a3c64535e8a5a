"""Runs the monitor: reads lines, shows and serves the metrics, and keeps a checkpoint."""

import gc
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from streameval._files.origin import Origin
from streameval._files.problems import InputError, commonest, tell
from streameval._files.read.conversion import MOST_TOLD
from streameval._files.reference import Reference
from streameval._files.task import TaskOptions, source_of
from streameval._inputs.column import path_text
from streameval._inputs.times import SECOND, clock
from streameval._join.label_join import LabelJoin, OtherSettingsError
from streameval._monitor.checkpoint import Checkpoint, other_options
from streameval._monitor.display import live_table
from streameval._monitor.events import Events
from streameval._monitor.lines import Lines
from streameval._monitor.positions import Positions
from streameval._monitor.settings import Settings
from streameval._monitor.signals import stopping_signals
from streameval._page.live import Throttled
from streameval._page.outcome import Outcome
from streameval._reports.layout import format_count
from streameval._review.findings import Finding
from streameval._review.gates import Gate
from streameval._review.judgement import Context
from streameval._review.notes import stale_notes, status_notes
from streameval._review.status import Status
from streameval._saving.locking import lock_beside
from streameval.integrations.prometheus import Collector

POLL_SECONDS = 0.1
# The review names the commonest cause among this many of the latest bad lines.
_RECENT_CAUSES = 200
LINE_COUNTS = {
    "lines": "Lines read.",
    "bad_lines": "Lines skipped as bad.",
    "replayed_lines": "Lines passed over, since their offsets had been read.",
}


class Display(NamedTuple):
    """What the command's outputs ask of a monitor while it runs."""

    context: Context
    gates: Sequence[Gate]
    frequency_weights: bool
    is_quiet: bool  # A quiet monitor prints no table.


class Chore:
    """A job that runs at intervals, which grow so that it takes at most a fifth of the time."""

    def __init__(self, job: Callable[[], object], micros: int, starts_now: bool = False) -> None:
        self._job, self._seconds = job, micros / SECOND
        self._due = time.monotonic() + (0 if starts_now else self._seconds)

    def run_if_due(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._job()
            self._due = start + max(self._seconds, 5 * (time.monotonic() - start))


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """A batch makes many objects and no cycles, and Python would search them again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(1 << 19)
    try:
        yield
    finally:
        gc.freeze()  # The command is about to end, so the events that wait need no last search.
        gc.set_threshold(*thresholds)


@contextmanager
def opened_monitor(
    task: TaskOptions, settings: Settings, display: Display, check_keys: Callable[..., None]
) -> Iterator["Monitor"]:
    with ExitStack() as stack:
        if settings.checkpoint is not None:
            taken = (
                f"{path_text(settings.checkpoint)}: another monitor is using it. Give each its own."
            )
            stack.callback(lock_beside(settings.checkpoint, taken).release)
        saved = Reference.load(settings.reference, settings.renamed)
        reference = saved.suited_to(task.accumulator(), Origin(task.noted_columns()))
        try:
            target = settings.accumulator(task)
        except OtherSettingsError as error:
            raise other_options(error) from None
        if isinstance(target, LabelJoin):
            stack.callback(target.close)
        blank = Status(target.empty(), None, reference)
        check_keys(task.example(), bool(blank.history), blank.values())
        yield Monitor(target, task, settings, reference, display)


class Monitor:
    def __init__(
        self, target: Any, task: TaskOptions, settings: Settings, reference: Any, display: Display
    ) -> None:
        self._display, self._causes = display, deque[str](maxlen=_RECENT_CAUSES)
        self._review = Throttled(lambda: self._outcome(self._now()).review)
        self._target, self._settings, self._reference = target, settings, reference
        self._has_times, self._source = task.time is not None, source_of(["-"], task)
        checkpoint = self._checkpoint = Checkpoint(target, task, settings)
        self._positions = None
        self._unsaved = ""  # If the last save failed, this says why.
        if settings.offset is not None:
            columns = [settings.offset, *settings.partition]
            self._positions = Positions(task, columns, checkpoint.origin)
        self._events = Events(target, task, self._positions, checkpoint.saved)
        if checkpoint.source is not None:
            place = f", after {self._positions}" if checkpoint.origin.positions else ""
            tell(f"Resumed from {path_text(checkpoint.source)}{place}.")
        self._lines = self._bad_lines = 0
        self._last_told, self._evicted = -math.inf, self._count_evicted()
        self._update_origin()

    def run(self) -> tuple[Any, Origin, Outcome, Sequence[str], InputError | None]:
        """Reads until the input ends or a signal comes, and gives what the outputs are made of.

        That is the accumulator, its origin, its outcome, no further notes, and any refusal.
        """
        settings, is_quiet = self._settings, self._display.is_quiet
        with ExitStack() as stack:
            signals, chores = stack.enter_context(stopping_signals()), []
            stack.enter_context(_collecting_seldom())
            if settings.port is not None:
                from streameval._monitor.server import serving  # Without a port it starts sooner.
                from streameval.integrations.web import application

                app = application(lambda: self._outcome(self._now()), self, self._display.gates)
                stack.enter_context(serving(settings.host, settings.port, settings.allow_host, app))
            if settings.checkpoint is not None or settings.store is not None:
                self._checkpoint.save()  # A path that cannot be written then shows at once.
                stack.callback(self._checkpoint.save)
                chores.append(Chore(self._try_to_save, settings.checkpoint_every))
            if settings.settles_late and not self._has_times:
                # The events take their times from the clock, so none can still be on its way.
                chores.append(Chore(lambda: self._target.advance(time.time()), SECOND))
            if not is_quiet:
                show, is_live = stack.enter_context(live_table())
                refresh = settings.refresh or (2 if is_live else 60) * SECOND
                chores.append(Chore(lambda: show(*self._table()), refresh, starts_now=is_live))
            lines = Lines()
            while not (lines.has_ended or signals):
                self._apply(lines.take(POLL_SECONDS))
                for chore in chores:
                    chore.run_if_due()
            self._apply(lines.rest())
        # A stream that has brought no times of its own is as old as the clock says.
        now = self._target._latest() if self._has_times and self._events.good_lines else self._now()
        outcome = self._outcome(now, is_final=True)
        if is_quiet:
            tell("\n".join(outcome.notes))
        refusal = None
        if self._bad_lines > self._events.good_lines + self._line_counts()["replayed_lines"]:
            refusal = InputError(
                f"most lines were bad ({self._bad_lines:,}), so the report cannot be trusted and "
                "passes no --require. The first ones are told above."
            )
        origin = self._checkpoint.origin._replace(positions={}, reached={}, lines={})
        return self._target, origin, outcome, (), refusal

    def _apply(self, lines: Sequence[bytes | None]) -> None:
        if not lines:
            return
        rows = self._events.apply(lines, self._lines + 1)
        first_bad = self._bad_lines + 1
        self._lines, self._bad_lines = self._lines + len(lines), self._bad_lines + rows.bad_rows
        self._update_origin()
        self._causes += (problem.fault.cause for problem in rows.problems)
        # After the first few, one bad line a second is told, so that none can flood the log.
        for count, problem in enumerate(rows.problems, first_bad):
            if count <= MOST_TOLD or time.monotonic() > self._last_told + 1:
                self._last_told = time.monotonic()
                tell(f"Skipped {problem.told('standard input', 'line')}")
        if self._count_evicted() > self._evicted:
            self._evicted = math.inf  # No count passes this, so the warning is given once.
            remedy = "." if self._settings.store else ", or pass --store."
            tell(
                f"Warning: {self._target._arguments['max_pending']:,} predictions wait, and the "
                f"oldest are now evicted before their labels can come. Raise --max-pending{remedy}"
            )

    def _count_evicted(self) -> float:
        return self._target.stats.evicted if isinstance(self._target, LabelJoin) else 0

    def _line_counts(self) -> dict[str, int]:
        replayed = 0 if self._positions is None else self._positions.passed_over
        return dict(zip(LINE_COUNTS, (self._lines, self._bad_lines, replayed), strict=True))

    def _update_origin(self) -> None:
        origin = self._checkpoint.origin._replace(
            lines=self._line_counts(), spellings=dict(self._events.labels.spellings)
        )
        self._checkpoint.note(origin if self._positions is None else self._positions.noted(origin))

    def _now(self) -> int:
        now: int | None = self._target._latest() if self._settings.replay else None
        return clock() if now is None else now

    def _outcome(self, now: int | None, is_final: bool = False) -> Outcome:
        status = Status(self._target, now, self._reference, 0, self._display.frequency_weights)
        context = self._display.context._replace(
            is_live=not (is_final or self._settings.replay),
            findings=[Finding("checkpoint", text=self._unsaved)]
            * bool(self._unsaved and not is_final),
            reason_for_bad=commonest(self._causes.copy()),
        )
        notes = [*self._notes(status), *stale_notes(status, self._has_times)]
        return Outcome(status, context, self._source, notes)

    def _table(self) -> tuple[Any, list[str]]:
        outcome = self._outcome(self._now())
        return outcome.status.report, [str(self._review()), "", *outcome.all_notes]

    def _notes(self, status: Status) -> list[str]:
        counts = (
            f"{format_count(self._lines, 'line', 'lines')} read, {self._bad_lines:,} skipped as bad"
        )
        if self._positions is not None:
            counts += f", {self._positions.passed_over:,} passed over as repeats"
        return [*status_notes(status), f"{counts}."]

    def _try_to_save(self) -> None:
        try:
            self._checkpoint.save()
            self._unsaved = ""
        except (OSError, ValueError) as error:
            self._unsaved = f"The checkpoint is not saved, and the last one stands: {error}"
            tell(self._unsaved)

    def collect(self) -> Iterator[Any]:
        """The metrics, the counts of lines and the checkpoint's health, for Prometheus."""
        yield from Collector(self._target)._families(
            self._outcome(self._now()).status, self._review()
        )
        for name, count in self._line_counts().items():
            yield CounterMetricFamily(f"streameval_{name}", LINE_COUNTS[name], count)
        if self._settings.checkpoint or self._settings.store:
            meaning = "1 if the last checkpoint could not be saved."
            yield GaugeMetricFamily("streameval_checkpoint_failing", meaning, bool(self._unsaved))
