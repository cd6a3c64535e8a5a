"""Runs the monitor: reads lines, shows and serves the metrics, and keeps a checkpoint."""

import math
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.metrics_core import CounterMetricFamily

from streameval._accumulators.loading import load
from streameval._cli.monitor.display import live_table
from streameval._cli.monitor.events import Events
from streameval._cli.monitor.lines import Lines
from streameval._cli.monitor.settings import Settings
from streameval._cli.notes import join_note, window_note
from streameval._cli.outputs import Outputs
from streameval._cli.problems import InputError, path_text, tell
from streameval._cli.read.conversion import MOST_TOLD
from streameval._cli.task import Task
from streameval._inputs.times import SECOND, clock, format_time, to_seconds
from streameval._monitoring.label_join import LabelJoin
from streameval._monitoring.matching import NO_TIME
from streameval._monitoring.time_window import TimeWindow
from streameval._reports.layout import format_count
from streameval.integrations.prometheus import Collector

_POLL_SECONDS = 0.1


class Chore:
    """Runs now and then, but never for more than a fifth of the time."""

    def __init__(self, job: Callable[[], object], micros: int, starts_now: bool = False) -> None:
        self._job, self._seconds = job, micros / SECOND
        self._due = time.monotonic() + (0 if starts_now else self._seconds)

    def run_if_due(self) -> None:
        if (start := time.monotonic()) >= self._due:
            self._job()
            self._due = start + max(self._seconds, 5 * (time.monotonic() - start))


class Monitor:
    def __init__(self, task: Task, settings: Settings) -> None:
        self._settings, self._has_times = settings, task.time is not None
        self.target = settings.accumulator(task.accumulator(), is_join=task.id is not None)
        self._window: TimeWindow = getattr(self.target, "accumulator", self.target)
        self._resume()
        self._events = Events(self.target, task)
        self._lines = self._bad_lines = 0
        self._last_told = -math.inf
        self._is_stopping = False

    def run(self, outputs: Outputs) -> None:
        settings = self._settings
        with ExitStack() as stack:
            stack.enter_context(self._stopping_on_signals())
            chores = []
            if settings.port is not None:
                stack.enter_context(self._serving(settings.host, settings.port))
            if settings.checkpoint is not None:
                self._save()  # Now, so that a path that cannot be written shows at once.
                stack.callback(self._save)
                chores.append(Chore(self._try_to_save, settings.checkpoint_every))
            if not outputs.as_json:
                show, is_live = stack.enter_context(live_table())
                refresh = settings.refresh or (2 if is_live else 60) * SECOND
                chores.append(Chore(lambda: show(*self._view()), refresh, starts_now=is_live))
            lines = Lines()
            while not (lines.has_ended or self._is_stopping):
                self._apply(lines.take(_POLL_SECONDS))
                for chore in chores:
                    chore.run_if_due()
            self._apply(lines.rest())
        notes = self._notes(self._stream_time())
        if outputs.as_json:
            tell("\n".join(notes))
        outputs.write(self.target, notes)

    def _apply(self, lines: Sequence[bytes | None]) -> None:
        if not lines:
            return
        rows = self._events.apply(lines, self._lines + 1)
        # After the first few, one bad line a second is told, so that none can flood the log.
        for count, problem in enumerate(rows.problems, self._bad_lines + 1):
            if count <= MOST_TOLD or time.monotonic() > self._last_told + 1:
                self._last_told = time.monotonic()
                tell(f"Skipped {problem.told('standard input', 'line')}")
        self._lines, self._bad_lines = self._lines + len(lines), self._bad_lines + rows.bad_rows

    def _stream_time(self) -> int | None:
        if not isinstance(self.target, LabelJoin):
            return self._window._latest()
        return self.target._stream_time()

    def _now(self) -> int:
        now = self._stream_time() if self._settings.replay else None
        return clock() if now is None else now

    def _view(self) -> tuple[Any, list[str]]:
        now, newest = self._now(), self._stream_time()
        notes = self._notes(now)
        if newest is not None and now - newest > self._settings.window:
            hint = " For old data, pass --replay." * self._has_times
            notes.append(f"The newest event is from {format_time(newest)}.{hint}")
        return self._window._read_from(now), notes

    def _notes(self, now: int | None) -> list[str]:
        notes = [window_note(self._window, now)]
        if self.target is not self._window:
            notes.append(join_note(self.target._stats_at(NO_TIME if now is None else now)))
        read = format_count(self._lines, "line", "lines")
        return [*notes, f"{read} read, {self._bad_lines:,} skipped as bad."]

    def _resume(self) -> None:
        path = self._settings.checkpoint
        if path is None or not os.path.exists(path):
            return
        saved = load(path)
        try:
            self.target._require_alike(saved, "resume", path_text(path))
        except (TypeError, ValueError) as error:
            reason = str(error).rpartition(". ")[0]
            raise InputError(f"{reason}. Use the options that wrote it, or another file.") from None
        self.target._restore(saved._snapshot())
        tell(f"Resumed from {path_text(path)}.")

    def _save(self) -> None:
        self.target.save(self._settings.checkpoint)

    def _try_to_save(self) -> None:
        try:
            self._save()
        except OSError as error:
            tell(f"The checkpoint is not saved, and the last one stands: {error}")

    def collect(self) -> Iterator[Any]:
        """The counts of lines, as a Prometheus collector."""
        yield CounterMetricFamily("streameval_lines", "Lines read.", self._lines)
        yield CounterMetricFamily("streameval_bad_lines", "Lines skipped as bad.", self._bad_lines)

    @contextmanager
    def _serving(self, host: str, port: int) -> Iterator[None]:
        registry = CollectorRegistry()
        registry.register(Collector(self.target, clock=lambda: to_seconds(self._now())))
        registry.register(self)
        try:
            server, _ = start_http_server(port, host, registry)
        except OSError as error:
            raise InputError(
                f"cannot listen on {path_text(host)}, port {port}: {error.strerror}. "
                "Choose another --port or --host."
            ) from None
        tell(f"Serving http://{host}:{server.server_port}/metrics")
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """A signal only sets a flag, so that it cannot land inside an update or a save."""

        def stop(*_: object) -> None:
            self._is_stopping = True

        earlier = {
            number: signal.signal(number, stop) for number in (signal.SIGTERM, signal.SIGINT)
        }
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
