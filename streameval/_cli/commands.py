"""The commands. Each imports what only it needs, since start-up is part of its speed."""

import dataclasses
import io
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click
from click.core import ParameterSource

from streameval._accumulators.aggregator import ScoreScaleWarning
from streameval._cli.options import (
    OUTPUT_FILE,
    allow_host_option,
    column_option,
    duration_option,
    every_option,
    frequency_option,
    host_option,
    option_group,
    output_options,
    read_encoding,
    reference_option,
    renamed_option,
    replay_option,
    selection_options,
    task_options,
    timezone_option,
    title_option,
)
from streameval._cli.outputs import Outputs, stop_writing
from streameval._core import compiled
from streameval._files.origin import Origin, Renamed
from streameval._files.problems import InputError, commonest, tell
from streameval._files.read.folders import data_files
from streameval._files.read.reading import FileReader, Reading
from streameval._files.reference import Reference
from streameval._files.selection import Selection
from streameval._files.task import TaskOptions, source_of
from streameval._inputs.column import path_text
from streameval._inputs.times import clock
from streameval._join.merging import with_join_counts
from streameval._monitor.settings import Settings, read_history
from streameval._monitor.signals import stopping_signals
from streameval._page.outcome import Outcome
from streameval._review.notes import stale_notes, status_notes
from streameval._review.status import Status
from streameval._wrappers.time_window import TimeWindow

MONITOR_BINS = 4096
_PORT = click.IntRange(0, 65535)
_INPUT = click.Path(exists=True, allow_dash=True)
# A shell gives these for SIGINT and SIGPIPE.
_INTERRUPTED, _BROKEN_PIPE = 130, 141


class Refusal(click.ClickException):
    """Exits with 2 and not with click's 1, which is kept for a failed `--require`."""

    exit_code = 2


class Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Refuses a repeated option, of which click would silently keep the last value."""
        *_, order = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(order).items():
            is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            # One --label for each of several --score columns is a multilabel task.
            is_spare = option.name == "labels" and count != sum(o.name == "score" for o in order)
            if count > 1 and (is_single or is_spare):
                unless = ", or give one for each --score" * is_spare
                raise click.UsageError(
                    f"{option.opts[0]} is given {count} times, but takes one value. "
                    f"Keep one{unless}."
                )
        return super().parse_args(ctx, args)


class Commands(click.Group):
    command_class = Command

    def invoke(self, ctx: click.Context) -> Any:
        """Turns every expected error into a message, and into an exit status other than 1."""
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            # The command warns of the scores' scale itself, in terms of its options.
            with warnings.catch_warnings(action="ignore", category=ScoreScaleWarning):
                return super().invoke(ctx)
        except BrokenPipeError:  # click would exit with 1.
            stop_writing()
            raise SystemExit(_BROKEN_PIPE) from None
        except OSError as error:
            place = "" if error.filename is None else f"{path_text(str(error.filename))}: "
            raise Refusal(f"{place}{str(error.strerror or error).rstrip('.')}.") from None
        except (InputError, TypeError, ValueError) as error:
            raise Refusal(str(error)) from None
        except MemoryError:
            raise Refusal("memory ran out. Cap it with --max-bins.") from None
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(
    package_name="streameval",
    message=f"%(prog)s, version %(version)s, {'compiled' if compiled else 'not compiled'}",
)
def streameval() -> None:
    """Exact classification metrics for files of any size, shards and live streams.

    It exits with 1 if a --require fails, and with 2 on bad input.
    """


@streameval.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...", type=_INPUT)
@click.option(
    "--labels", "label_files", multiple=True, type=_INPUT, help="A file with the labels, by --id."
)
@column_option(
    "--group", "Such as the user. Adds group_auc, and intervals then allow for the groups."
)
@task_options
@selection_options("Report each period of --time too: 1h, 1d, 1w, 1mo, 1q, 1y and so on.")
@option_group(
    "reading",
    Reading,
    click.option(
        "--encoding", type=read_encoding, default="utf-8", metavar="NAME", help="Of text files."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if in doubt."),
    click.option("--skip-invalid", is_flag=True, help="Drop bad rows, and say how many."),
    click.option(
        "--keep",
        type=click.Choice(["first", "last"]),
        help="Which row counts, of those that repeat an --id and disagree.",
    ),
    click.option("--default-label", metavar="LABEL", help="For a prediction that has no label."),
)
@reference_option
@renamed_option
@output_options
def report(
    files: Sequence[str],
    label_files: Sequence[str],
    task: TaskOptions,
    selection: Selection,
    reading: Reading,
    reference: str | None,
    renamed: Renamed,
    outputs: Outputs,
) -> None:
    """Report on CSV, TSV, JSON or Parquet files, compressed too, or on folders of them.

    All files count together. - is standard input. With --reference, they need no labels.
    """
    if bool(label_files) != bool(task.id):
        raise click.UsageError(
            "--labels and --id go together: the file, and the column that joins."
        )
    if reading.keep and not label_files:
        raise click.UsageError("--keep needs --labels and --id, by which rows can repeat.")
    if task.timezone and task.time is None:
        raise click.UsageError("--timezone needs --time, the column with the rows' times.")
    if bool(selection) != (task.time is not None):
        raise click.UsageError(
            "--time goes together with --every, --from or --to, as in --time made_at --every 1d."
        )
    task.accumulator()  # This refuses a bad setting before any file is read.
    # A label column that the user has named is meant to be there.
    is_named = click.get_current_context().get_parameter_source("labels") != ParameterSource.DEFAULT
    is_named |= reading.default_label is not None
    needs_labels = any((reference is None, is_named, label_files, task.pred, task.baseline))
    predicted = data_files(files, task.columns(with_labels=needs_labels and not label_files))
    labelled = data_files(label_files, task.columns(with_predictions=False))
    outputs.check([reference, *(file.path for file in (*predicted, *labelled))])
    saved = Reference.load(reference, renamed)
    has_periods = selection.every is not None

    def check(settled: TaskOptions) -> None:
        earlier = saved.suited_to(example := settled.example(), Origin(settled.noted_columns()))
        outputs.check_keys(example, has_periods, Status(example, None, earlier).values())

    reader = FileReader(task, reading, selection, check, outputs.save is not None, needs_labels)
    with stopping_signals(at_once=True):
        accumulator, origin, notes = reader.fill(predicted, labelled)
    if label_files and outputs.as_json:
        tell(notes[0])
    earlier, weights = saved.suited_to(accumulator, origin), outputs.frequency_weights
    status = Status(accumulator, None, earlier, origin.missed, weights, origin.missed_in)
    context = outputs.context._replace(reason_for_bad=commonest(reader.causes))
    outcome = Outcome(status, context, source_of(files, task), notes)
    outputs.write(accumulator, origin, outcome, selection.doubts(status))


@streameval.command()
@click.argument("states", nargs=-1, required=True, metavar="STATE...", type=click.Path(exists=True))
@selection_options("Regroup the saved periods into longer ones, such as 1mo.")
@timezone_option
@replay_option
@reference_option
@renamed_option
@output_options
def merge(
    states: Sequence[str],
    selection: Selection,
    timezone: str | None,
    replay: bool,
    reference: str | None,
    renamed: Renamed,
    outputs: Outputs,
) -> None:
    """Combine saved states, or folders of them, and report on all their rows.

    Windows are read at the clock's time. With --every, --from or --to, their history is read.
    """
    from streameval._files.merging import merge_files, state_files

    outputs.check([reference])  # --save may replace one of the states, to keep a running total.
    saved = Reference.load(reference, renamed)
    files = state_files(states, outputs.save)
    total, joins, origin, notes, gaps = merge_files(files, renamed, selection, timezone)
    is_window = isinstance(total, TimeWindow)
    now = clock() if is_window and not replay else None
    earlier, weights = saved.suited_to(total, origin), outputs.frequency_weights
    whole = with_join_counts(total, joins)
    status = Status(whole, now, earlier, origin.missed, weights, origin.missed_in)
    notes += status_notes(status) if is_window else []
    outputs.check_keys(total, more=status.values() if outputs.require else ())
    context = outputs.context._replace(is_live=now is not None, gaps=tuple(gaps))
    source = source_of(states)._replace(by=origin.columns.get("by", ()))
    doubts = [*gaps, *stale_notes(status, can_replay=True), *selection.doubts(status)]
    outputs.write(total, origin, Outcome(status, context, source, notes), doubts)


@streameval.command()
@option_group(
    "settings",
    Settings,
    duration_option("--window", "How much time the metrics cover.", "1h"),
    duration_option("--step", "How the window moves; for an hour, by default 1m."),
    duration_option("--delay", "How far it trails, for labels to arrive.", "0s", allow_zero=True),
    every_option("The periods of the history; by default 1d."),
    click.option(
        "--history",
        type=read_history,
        metavar="DURATION",
        help="How long periods are kept; by default 90d, but with --exact not at all. 0 is off.",
    ),
    replay_option,
    duration_option("--max-wait", "For an event's other half; by default --window plus --delay."),
    click.option(
        "--max-pending",
        type=click.IntRange(1),
        metavar="N",
        help="The most that wait. Past that, the oldest are given up.",
    ),
    click.option(
        "--default-label", metavar="LABEL", help="For a prediction with none by --max-wait."
    ),
    click.option(
        "--keep",
        type=click.Choice(["first", "last"]),
        default="first",
        help="Which of an id's labels counts.",
    ),
    click.option(
        "--store", type=OUTPUT_FILE, help="Keep what waits in this SQLite file, and resume from it."
    ),
    column_option("--offset", "The lines' positions. Those that a checkpoint has are passed over."),
    column_option(
        "--partition", "What each --offset counts within. It can be repeated.", multiple=True
    ),
    reference_option,
    renamed_option,
    click.option("--port", type=_PORT, metavar="N", help="Serve a live page, and /metrics."),
    host_option,
    allow_host_option,
    click.option("--checkpoint", type=OUTPUT_FILE, help="Save here, and resume from here."),
    duration_option("--checkpoint-every", "How often to save.", "1m"),
    duration_option("--refresh", "How often to show the table; by default 2s, or 1m into a file."),
)
@task_options
@click.option("--exact", is_flag=True, help=f"Do not cap at --max-bins, by default {MONITOR_BINS}.")
@output_options
def monitor(settings: Settings, task: TaskOptions, exact: bool, outputs: Outputs) -> None:
    """Watch JSON Lines on standard input, over a moving window.

    It ends with its input, or on SIGTERM, SIGHUP or Ctrl-C, and then reports on the window.
    """
    from streameval._monitor.loop import Display, opened_monitor

    settings.check(task)
    if exact and task.max_bins is not None:
        raise click.UsageError("--exact and --max-bins contradict each other. Leave one out.")
    if exact and settings.history is None and settings.every is None:
        settings = dataclasses.replace(settings, history=0)  # It would have to keep every score.
    if not exact and task.max_bins is None and task.pred is None:
        task = dataclasses.replace(task, max_bins=MONITOR_BINS)
    own = {"--store": settings.store, "--checkpoint": settings.checkpoint}
    outputs.check([settings.reference], own)
    display = Display(outputs.context, outputs.require, outputs.frequency_weights, outputs.as_json)
    with opened_monitor(task, settings, display, outputs.check_keys) as running:
        outputs.write(*running.run())


@streameval.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=click.Path())
@click.option("--port", type=_PORT, default=9464, metavar="N", help="For the page and /metrics.")
@host_option
@allow_host_option
@reference_option
@renamed_option
@duration_option("--stale-after", "The age at which a shard is shown as stale.", "5m")
@duration_option("--refresh", "How often to look for changes.", "2s")
@replay_option
@frequency_option
@title_option
def serve(**options: Any) -> None:
    """Follow many workers' saved states, in files or folders, and serve their total.

    A stale, unreadable or mismatched one is shown as such. It ends on SIGTERM, SIGHUP or Ctrl-C.
    """
    from streameval._monitor.serve import Server

    Server(**options).run()
