"""The three commands. Each imports what only it needs, since start-up is part of its speed."""

import dataclasses
import io
import os
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from streameval._accumulators.scores import ScoreScaleWarning
from streameval._cli.monitor.settings import Settings
from streameval._cli.options import (
    OUTPUT_FILE,
    duration,
    encoding,
    grouped,
    output_options,
    task_options,
)
from streameval._cli.outputs import Outputs, require_writable
from streameval._cli.problems import InputError, path_text, tell
from streameval._cli.task import Task
from streameval._reports.layout import format_count

MONITOR_BINS = 4096
_INTERRUPTED = 130


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Only a failed `--require` exits with 1."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            # The final report tells it in the command's own terms.
            with warnings.catch_warnings(action="ignore", category=ScoreScaleWarning):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except OSError as error:
            place = "" if error.filename is None else f"{path_text(str(error.filename))}: "
            raise InputError(f"{place}{error.strerror or error}.") from None
        except (TypeError, ValueError) as error:  # The library's refusals.
            raise InputError(str(error)) from None
        except MemoryError:
            raise InputError("memory ran out. Cap it with --max-bins.") from None
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None


def _notice_repeats(paths: Sequence[str]) -> None:
    for path, count in Counter(map(os.path.realpath, paths)).items():
        if count > 1:
            tell(f"{path_text(path)} is given {count} times, and so its rows count that often.")


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="streameval")
def streameval() -> None:
    """Exact classification metrics for files of any size, shards and live streams.

    It exits with 1 if a --require fails, and with 2 on bad input.
    """


@streameval.command()
@click.argument(
    "files",
    nargs=-1,
    required=True,
    metavar="FILE...",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
)
@task_options
@click.option("--encoding", type=encoding, default="utf-8", metavar="NAME", help="Of text files.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt.")
@click.option("--skip-invalid", is_flag=True, help="Drop bad rows, and say how many.")
@output_options
def report(files: Sequence[str], task: Task, outputs: Outputs, **reading: Any) -> None:
    """Report on CSV, TSV, JSON Lines or Parquet files, gzipped too.

    All files count together. - is standard input.
    """
    from streameval._cli.read.reading import fill_from_files

    _notice_repeats(files)
    outputs.check(tables=files)
    outputs.check_keys(task.example())
    accumulator, skipped = fill_from_files(files, task, **reading)
    notes = [f"Skipped {format_count(skipped, 'invalid row', 'invalid rows')}."] * bool(skipped)
    outputs.write(accumulator, notes)


@streameval.command()
@click.argument(
    "states",
    nargs=-1,
    required=True,
    metavar="STATE...",
    type=click.Path(exists=True, dir_okay=False),
)
@output_options
def merge(states: Sequence[str], outputs: Outputs) -> None:
    """Combine saved states, and report on all their rows."""
    from streameval._cli.merging import merge_files

    _notice_repeats(states)
    outputs.check(states=states)
    total, notes = merge_files(states)
    outputs.check_keys(total)
    outputs.write(total, notes)


@streameval.command()
@grouped(
    "settings",
    Settings,
    duration("--window", "How much time the metrics cover.", "1h"),
    duration("--step", "How the window moves; for an hour, by default 1m."),
    duration("--delay", "How far it trails, for labels to arrive.", "0s", allow_zero=True),
    click.option("--time", metavar="COLUMN", help="Epoch seconds or ISO 8601; else the clock."),
    click.option("--replay", is_flag=True, help="Go by the latest --time, not by the clock."),
    click.option("--id", metavar="COLUMN", help="Join predictions and labels that come apart."),
    duration("--max-wait", "For an event's other half; by default --window plus --delay."),
    click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve /metrics."),
    click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to serve it."),
    click.option("--checkpoint", type=OUTPUT_FILE, help="Save here, and resume from here."),
    duration("--checkpoint-every", "How often to save.", "1m"),
    duration("--refresh", "How often to show the table; by default 2s, or 1m into a file."),
)
@task_options
@click.option("--exact", is_flag=True, help=f"Do not cap at --max-bins, by default {MONITOR_BINS}.")
@output_options
def monitor(settings: Settings, task: Task, exact: bool, outputs: Outputs) -> None:
    """Watch JSON Lines on standard input, over a moving window.

    It ends with its input, or on SIGTERM or Ctrl-C, and then reports on the window.
    """
    from streameval._cli.monitor.loop import Monitor

    if exact and task.max_bins is not None:
        raise click.UsageError("--exact and --max-bins contradict each other. Leave one out.")
    if not exact and task.max_bins is None and task.pred is None:
        task = dataclasses.replace(task, max_bins=MONITOR_BINS)
    checkpoints = [] if settings.checkpoint is None else [settings.checkpoint]
    for path in checkpoints:
        require_writable("--checkpoint", path, ())
    outputs.check(states=checkpoints)
    outputs.check_keys(task.example())
    Monitor(task, settings).run(outputs)
