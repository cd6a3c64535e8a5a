"""One line each on a window and on a join."""

from streameval._inputs.times import format_time
from streameval._monitoring.matching import JoinStats
from streameval._monitoring.time_window import TimeWindow
from streameval._reports.layout import format_count, format_share


def window_note(window: TimeWindow, now: int | None) -> str:
    edges = window._edges(now)
    if edges is None:
        return "The window has seen no rows."
    late = format_count(window.late, "row", "rows")
    return (
        f"The window covers {format_time(edges[0])} to {format_time(edges[1])}; {late} came late."
    )


def join_note(stats: JoinStats) -> str:
    *counts, coverage = stats
    named = zip(stats._fields, counts, strict=False)
    listed = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in named)
    return f"{listed}; coverage {format_share(coverage)}."
