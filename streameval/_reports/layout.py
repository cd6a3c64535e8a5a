"""Lays tables out as text and as HTML."""

import html
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

from streameval._reports.table import Frozen, all_values, fit_for_json, scale_note, value_of

if TYPE_CHECKING:  # With a default, a type checker takes our classes without a parameter too.
    import typing_extensions

    Report = typing_extensions.TypeVar("Report", covariant=True, default=Any)
else:
    Report = TypeVar("Report", covariant=True)

Grid: TypeAlias = Sequence[Sequence[str]]

_LONGEST_NAME = 300
# Python calls these unprintable, but ordinary names have them: no-break and wide spaces, the soft
# hyphen, and the joiners of Persian, Indic scripts and emoji.
_HARMLESS = dict.fromkeys(map(ord, "\u00a0\u00ad\u2009\u200c\u200d\u202f\u3000"))


def format_share(value: float) -> str:
    """Four decimals, unless they would show a value as 0 or 1 that is not."""
    if math.isnan(value):
        return "undefined"
    if 0 < abs(value) < 5e-5:
        return f"{value:.1e}"
    return ">0.9999" if 0.99995 <= value < 1 else f"{value:.4f}"


def format_difference(value: float) -> str:
    return "+" * (value > 0) + format_share(value)


def format_bounds(low: float, high: float) -> str:
    """Six decimals, rounded outward so that they still hold."""
    if math.isnan(low):
        return "undefined"
    step = Decimal("0.000001")
    down, up = Context(rounding=ROUND_FLOOR, prec=9), Context(rounding=ROUND_CEILING, prec=9)
    ends = down.quantize(Decimal.from_float(low), step), up.quantize(Decimal.from_float(high), step)
    return "{} to {}".format(*ends)


def format_mass(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:,.7g}"


def format_count(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def format_duration(seconds: float) -> str:
    """The duration rounded to the longest unit of which it has at least two."""
    units = (86_400, "days"), (3600, "hours"), (60, "minutes")
    size, unit = next((own for own in units if seconds >= 2 * own[0]), (1, "seconds"))
    return format_count(round(seconds / size), unit[:-1], unit)


def format_rows(rows: int, total_weight: float) -> str:
    weight = (
        "" if isinstance(total_weight, int) else f" of total weight {format_mass(total_weight)}"
    )
    return format_count(rows, "row", "rows") + weight


def format_threshold(report: Any) -> str:
    """The end of a title, if the report has a threshold."""
    return f", threshold {report.threshold}" if hasattr(report, "threshold") else ""


def format_name(name: object) -> str:
    """A user's label, on one line and unable to steer a terminal. Unlike names stay unlike."""
    if type(name) is tuple:
        return ", ".join(map(format_name, name))
    text = str(name)
    if not (text and text.translate(_HARMLESS).isprintable() and text == text.strip()):
        text = repr(text)
    if len(text) <= _LONGEST_NAME:
        return text
    return f"{shortened(text, _LONGEST_NAME)} #{zlib.crc32(text.encode()):08x}"


def shortened(text: str, most: int = 40) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 2]}...{text[1 - most // 2 :]}"


class Page(NamedTuple):
    """A title, grids whose first row and column are headings, and notes."""

    title: str
    grids: Sequence[Grid]
    notes: Sequence[str]

    def as_text(self) -> str:
        blocks = [self.title, *map(_grid_text, self.grids), "\n".join(self.notes)]
        return "\n\n".join(filter(None, blocks))

    def as_html(self) -> str:
        grids = "".join(map(_grid_html, self.grids))
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return f"<div><b>{html.escape(self.title)}</b>{grids}{notes}</div>"


class Printable(Frozen):
    """A whole report. It prints as its page, in a terminal and in a notebook."""

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar in the report, and in the reports inside it.

        A key is an attribute's name, after the path to the report that has it:

        - `macro/` and the like for an average, and `class/NAME/` for a class or a label.
        - `model/`, `baseline/` and `difference/` for two models. Only the main metrics have their
          differences here.
        - `overall/`, `other/` and `slice/KEY/` for slices.
        - `period/START/` for a period, with the start in ISO 8601. In a report of periods or of
          groups, the keys of `overall` have no prefix.

        Returns:
            A flat dictionary that is fit for JSON: NaN and infinity are None.

        Cost:
            O(classes) for the counts. With scores, a few sweeps of each histogram, and for a micro
            average one sort of them all. Slices, periods and models each cost that again, and two
            models also a `difference` for each main metric.

        Examples:
            >>> import streameval as se
            >>> values = se.BinaryMetrics().evaluate(1, 0.9).to_dict()
            >>> values["macro/f1"], values["roc_auc"]
            (1.0, None)
            >>> sliced = se.Sliced(se.ConfusionMatrix())
            >>> report = sliced.evaluate(["cat", "dog"], ["cat", "cat"], key="FR")
            >>> report.to_dict()["slice/FR/class/cat/precision"]
            0.5
        """
        return fit_for_json(all_values(self))

    def scalars(self, *keys: str) -> dict[str, float]:
        """Metrics as plain floats, ready for any logger.

        Args:
            *keys: Keys of `to_dict()`, such as `"macro/f1"`. With none, all are given.
                `KEY/low` and `KEY/high` are the ends of a metric's 95% confidence interval, and of
                slices, `gap/KEY` is `gap(KEY)`. Those are worked out only if they are named.

        Returns:
            Each key's value. Unlike in `to_dict()`, an undefined one stays NaN.

        Raises:
            TypeError: A key is no text.
            ValueError: The report has no such key, or cannot give that interval or gap.

        Cost:
            That of just the metrics that are asked for.

        Examples:
            >>> import streameval as se
            >>> se.BinaryMetrics().evaluate(1, 0.9).scalars("macro/f1", "roc_auc")
            {'macro/f1': 1.0, 'roc_auc': nan}
        """
        values = {key: value_of(self, key, "key") for key in keys} or all_values(self)
        return {key: float(value) for key, value in values.items()}

    def to_frame(self, *, intervals: bool = False) -> Any:
        """The report as a table. pandas is imported only now.

        `KEY_bounds/low` and `KEY_bounds/high` are no confidence interval. They say how far
        `max_bins` can have moved a value of these very rows, and without a cap they equal it.

        Args:
            intervals: Whether to add the 95% confidence intervals, as `KEY/low` and `KEY/high`.
                With a row for each metric, they are the columns `low` and `high`.

        Returns:
            A `pandas.DataFrame` with a row for each class, slice or period, or else each metric.
            Other names are keys of `to_dict()`, and whatever is undefined is NaN.

        Raises:
            ImportError: pandas is not installed.
            ValueError: Some keys have no slice, so the table would lack their rows.

        Cost:
            That of `to_dict()`, and of any intervals.

        Examples:
            >>> import streameval as se
            >>> report = se.ConfusionMatrix().evaluate(["cat", "dog"], ["cat", "cat"])
            >>> report.to_frame()["recall"].to_dict()  # doctest: +SKIP
            {'cat': 1.0, 'dog': 0.0}
        """
        import pandas

        noun, rows = self._frame_rows(intervals)
        return pandas.DataFrame(list(rows.values()), pandas.Index(list(rows), name=noun))

    def _frame_rows(self, intervals: bool) -> tuple[Any, Mapping[Any, Mapping[str, float]]]:
        """The name of the frame's index, and each row's values."""
        values = self.scalars()
        found = cast(Any, self)._with_intervals(values) if intervals else {}
        ends = ("low", "high") if intervals else ()
        return "metric", {
            key: {"value": value, **{end: found.get(f"{key}/{end}", math.nan) for end in ends}}
            for key, value in values.items()
        }

    def _frame_row(self, intervals: bool) -> Mapping[str, float]:
        """The report as one row among others, without its classes."""
        values = {k: v for k, v in all_values(self).items() if "/class/" not in f"/{k}"}
        return cast(Any, self)._with_intervals(values) if intervals else values

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        return {"off_scale": lambda: True} if scale_note(self) else {}

    def _page(self) -> Page:
        raise NotImplementedError

    @property
    def _scale_note(self) -> str:
        return scale_note(self)

    def _noted_page(self) -> Page:
        page = self._page()
        return page._replace(notes=[*page.notes, *filter(None, [self._scale_note])])

    def __str__(self) -> str:
        return self._noted_page().as_text()

    def _repr_html_(self) -> str:
        return self._noted_page().as_html()


def _grid_text(grid: Grid) -> str:
    """Long names are cut to keep a terminal's table narrow, unless two would then look alike."""
    cells = {cell for row in grid for cell in row if len(cell) >= 40}
    if len(set(map(shortened, cells))) == len(cells) > 0:
        grid = [list(map(shortened, row)) for row in grid]
    name_width, *widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    return "\n".join(
        "  ".join([name.ljust(name_width), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in grid
    )


def _grid_html(grid: Grid) -> str:
    headings, *rows = (map(html.escape, row) for row in grid)
    head, body = "</th><th>".join(headings), ""
    for name, *cells in rows:
        body += f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
    table = f"<table><thead><tr><th>{head}</th></tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="scroll">{table}</div>'
