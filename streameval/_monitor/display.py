"""The monitor's table: redrawn in place on a terminal, and otherwise printed."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from streameval._reports.layout import Grid, Page


@contextmanager
def live_table() -> Iterator[tuple[Callable[[Any, Sequence[str]], None], bool]]:
    """A function that shows a report and notes, and whether it redraws."""
    if not sys.stdout.isatty():
        yield lambda report, notes: print(f"{_page(report, notes).as_text()}\n", flush=True), False
        return
    # Messages go above the table, unless they were sent elsewhere.
    with Live(
        console=Console(), auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()
    ) as live:

        def show(report: Any, notes: Sequence[str]) -> None:
            live.update(_drawn(_page(report, notes), live.console.width), refresh=True)

        yield show, True


def _page(report: Any, notes: Sequence[str]) -> Page:
    """The notes lead, since a terminal cuts a long table off."""
    page: Page = report._page()
    return page._replace(title="\n".join([*notes, "", page.title]))


def _drawn(page: Page, width: int) -> Group:
    """Everything is a `Text`, so that brackets in a user's names are not read as markup."""
    tables = (_table(grid, width) for grid in page.grids)
    return Group(Text(page.title), *tables, *map(Text, page.notes))


def _table(grid: Grid, width: int) -> Table:
    """The columns that fit. The others are left out, since a number cut short would look right."""
    ends = accumulate(max(map(cell_len, column)) + 2 for column in zip(*grid, strict=True))
    count = max(2, sum(end <= width for end in ends))
    columns = [
        Column(Text(heading), justify="right" if at else "left", overflow="fold")
        for at, heading in enumerate(grid[0][:count])
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in grid[1:]:
        table.add_row(*map(Text, row[:count]))
    return table
