"""The groups of options. Each becomes one argument of the commands that take it."""

import codecs
import dataclasses
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import click

from streameval._cli.outputs import Outputs
from streameval._files.origin import read_renaming
from streameval._files.read.time_cells import UNITS
from streameval._files.read.time_formats import read_format
from streameval._files.selection import Selection, read_edge
from streameval._files.task import TaskOptions
from streameval._inputs.calendar import read_every
from streameval._inputs.settings import MIN_BINS
from streameval._inputs.times import read_duration
from streameval._inputs.zones import read_timezone
from streameval._review.gates import Gate

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
OUTPUT_FILE = click.Path(dir_okay=False, writable=True)


def read_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name!r} is no encoding. Try utf-8, cp1252 or utf-16.") from None
    return codecs.lookup(name).name


def _read_host(host: str) -> str:
    """An unset variable in a script must not open the port to every network."""
    if not host.strip():
        raise ValueError("it is empty. Name an address, or 0.0.0.0 for every interface.")
    return host


def duration_option(
    flag: str, text: str, default: str | None = None, allow_zero: bool = False
) -> Decorator:
    def read(value: str) -> int:
        return read_duration("it", value, allow_zero=allow_zero)

    return click.option(flag, type=read, default=default, metavar="DURATION", help=text)


def column_option(flag: str, text: str, **more: Any) -> Decorator:
    return click.option(flag, metavar="COLUMN", help=text, **more)


def option_group(name: str, kind: Any, *options: Decorator) -> Decorator:
    """Adds the options, and hands the command those that are fields of `kind` as one."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def run(**given: Any) -> Any:
            names = given.keys() & {field.name for field in dataclasses.fields(kind)}
            group = kind(**{name: given.pop(name) for name in names})
            return command(**given, **{name: group})

        decorated: Callable[..., Any] = run
        for option in reversed(options):
            decorated = option(decorated)
        return decorated

    return decorate


timezone_option = click.option(
    "--timezone",
    type=read_timezone,
    metavar="ZONE",
    help="Of the periods, and of times that name none, such as America/New_York; by default UTC.",
)


def every_option(text: str) -> Decorator:
    def read(value: str) -> str:
        return read_every("it", value)

    return click.option("--every", type=read, metavar="PERIOD", help=text)


def selection_options(every_text: str) -> Decorator:
    edge = partial(click.option, type=read_edge, metavar="TIME")
    return option_group(
        "selection",
        Selection,
        every_option(every_text),
        edge("--from", "start", help="The first time, such as 2026-03-01."),
        edge("--to", "end", help="The first time that is left out."),
    )


task_options = option_group(
    "task",
    TaskOptions,
    click.option(
        "--label",
        "labels",
        default=["label"],
        multiple=True,
        metavar="COLUMN",
        help="The true labels. Repeat it and --score for a multilabel task.",
    ),
    column_option(
        "--score",
        "The scores; by default 'score'. Repeat it, or give a list, for each class.",
        multiple=True,
    ),
    column_option("--pred", "Predicted labels, instead of scores."),
    column_option(
        "--baseline", "Another model's scores or labels, to compare with.", multiple=True
    ),
    click.option(
        "--class",
        "classes",
        multiple=True,
        metavar="LABEL",
        help="The class of each --score column, or of each entry of a list.",
    ),
    column_option("--weight", "The rows' weights."),
    column_option(
        "--by", "Report each value of this column too. Repeat it to combine.", multiple=True
    ),
    column_option(
        "--id",
        "Joins predictions with labels that come apart. Repeat it for a key of several columns.",
        multiple=True,
    ),
    column_option(
        "--label-id", "The name of each --id among the labels, if it differs.", multiple=True
    ),
    column_option("--time", "The rows' times, as epoch numbers, ISO 8601 or other usual dates."),
    click.option(
        "--time-unit",
        type=click.Choice(UNITS),
        help="Of times that are numbers; by default s. d is days since 1970.",
    ),
    click.option(
        "--time-format",
        type=read_format,
        metavar="FORMAT",
        help="The times' form in strptime codes, such as '%d/%m/%y %H:%M'.",
    ),
    timezone_option,
    click.option("--pos-label", metavar="LABEL", help="The positive label, if not 1 or true."),
    click.option("--neg-label", metavar="LABEL", help="The negative label. Any other is bad."),
    click.option("--rest", is_flag=True, help="All labels but --pos-label are negative."),
    click.option("--threshold", type=float, help="The least positive score; by default 0.5."),
    click.option("--logits", is_flag=True, help="The scores are logits; the threshold is then 0."),
    click.option(
        "--max-bins",
        type=click.IntRange(MIN_BINS),
        metavar="N",
        help="Cap memory, and give AUC with bounds.",
    ),
    click.option(
        "--max-slices",
        type=click.IntRange(0),
        default=1000,
        metavar="N",
        help="Further values of --by are reported together.",
    ),
    click.option(
        "--keep-na", is_flag=True, help="NA and null are classes, and not missing labels."
    ),
)

frequency_option = click.option(
    "--frequency-weights", is_flag=True, help="For intervals, a weight counts repeated rows."
)
title_option = click.option("--title", metavar="TEXT", help="The heading of the page.")

output_options = option_group(
    "outputs",
    Outputs,
    click.option("--json", "as_json", is_flag=True, help="Print only the values, as JSON."),
    click.option("--save", type=OUTPUT_FILE, help="Write the state, for merge."),
    click.option("--html", type=OUTPUT_FILE, help="Write a page: how good, and what is wrong."),
    title_option,
    click.option("--csv", type=OUTPUT_FILE, help="Write the values as a tidy table."),
    click.option("--findings", type=OUTPUT_FILE, help="Write the verdict and findings, as JSON."),
    frequency_option,
    click.option(
        "--require",
        type=Gate.parse,
        multiple=True,
        metavar="CONDITION",
        help="Such as 'roc_auc>=0.8'. Exit with 1 if it fails or is undefined.",
    ),
)

host_option = click.option(
    "--host", type=_read_host, default="127.0.0.1", metavar="ADDRESS", help="Where --port listens."
)
allow_host_option = click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="A proxy's name for --port. It can be repeated.",
)
reference_option = click.option(
    "--reference",
    type=click.Path(exists=True, dir_okay=False),
    metavar="STATE",
    help="A saved earlier period, to compare with, and for estimates without labels.",
)
renamed_option = click.option(
    "--renamed",
    type=read_renaming,
    multiple=True,
    metavar="OLD=NEW",
    help="A column of the saved states that has only had its name changed.",
)
replay_option = click.option(
    "--replay", is_flag=True, help="Go by the events' latest time, not by the clock."
)
