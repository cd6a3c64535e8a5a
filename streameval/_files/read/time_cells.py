"""Reads a column of times: numbers, ISO 8601, Parquet's own, or the forms that people export."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval._core.constants import NO_TIME
from streameval._files.problems import EMPTY, BadRow, InputError
from streameval._files.read.cells import as_text, text_column
from streameval._files.read.time_formats import Readings, read_in_format, read_usual_forms
from streameval._inputs.column import shown
from streameval._inputs.times import EARLIEST, LATEST, SECOND, Times
from streameval._inputs.zones import MICROSECOND, from_wall, zone_named

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY_OF_1970 = {"d": 0, "spreadsheet": 25_569}
UNITS = [*_NANOSECONDS, *_DAY_OF_1970]
_UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EPOCH = datetime(1970, 1, 1)
_YEAR_1900, _YEAR_1990, _YEAR_2101, _YEAR_2201 = (
    (datetime(year, 1, 1) - _EPOCH) // MICROSECOND for year in (1900, 1990, 2101, 2201)
)
_FIRST_SERIAL = 61  # Before March 1900, spreadsheets disagree, and 0 is an empty cell.

_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_COMPACT = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4}|\d{6})?")
_COMPACT_DATES = 19_000_101, 20_991_231
_MAY_BE_ISO = r"^\d{4}-?(\d\d-?\d\d|[Ww])"
# Python would take the fraction of an hour or a minute for one of a second, and can overlook PM.
_MISREAD = re.compile(r"[T ]\d\d(:?\d\d)?[.,]|[AP]M")
_DAY_AND_MONTH = re.compile(r"\d\d?([-/. ] *)\d\d?([-/. ] *)\d{4}")

# A number in each range passes for epoch seconds, but can be a date in that unit or format.
_LOOK_ALIKES = {
    "%Y": (1900, 2100),
    "%Y%m": (190_001, 210_012),
    "%G%V": (190_001, 210_053),
    "%y%m%d": (100_101, 991_231),
    "%Y%j": (1_900_001, 2_100_366),
    "%d%m%Y": (1_011_900, 31_122_100),
    "%m%d%Y": (1_011_900, 12_312_100),
    "%Y%m%d%H": (1_970_010_100, 2_100_123_123),
    "%y%m%d%H%M": (2_001_010_000, 6_812_312_359),
    "d": (10_957, 32_873),  # These are the years 2000 to 2059.
    "spreadsheet": (32_874, 73_051),  # These are the years 1990 to 2099.
}
_SAMPLE_ROWS = 300
_MOST_DECIMALS = 9  # A longer fraction could overflow 64 bits as nanoseconds.


class TimeReader:
    """Reads one run's batches in their order, since one cell settles day and month for all."""

    def __init__(self, name: str, unit: str | None, form: str | None, zone: str | None) -> None:
        self._name, self._unit, self._form = name, unit, form
        self._zone = zone_named(zone or "UTC")
        self.is_day_first: bool | None = None
        # Messages quote the cell that told the day from the month, or the first one in doubt.
        self._settled_by = self._in_doubt = ""
        self.resumed_at: int | None = None  # A stream that is being resumed had got this far.
        self.start_file()

    def start_file(self) -> None:
        """Each file's first times are judged, since files can come from different programs."""
        self._judges_numbers = self._unit is None and self._form is None
        self._has_dates = False

    def read(self, column: Any) -> tuple[Times, Times | None]:
        """Each cell in microseconds since the epoch, or `NO_TIME`, and usually None.

        While day and month are in doubt, it gives both readings: day first, and month first.
        """
        if self._judges_numbers and not pa.types.is_temporal(column.type):
            self._judge_numbers(column)
        if (times := self.quick_times(column)) is not None:
            return times, None
        coded = as_text(column).fill_null("").dictionary_encode()
        texts, codes = pc.utf8_trim_whitespace(coded.dictionary), np.asarray(coded.indices)
        if self._form is None or pa.types.is_temporal(column.type):
            readings = self._readings(texts)
        else:
            readings = read_in_format(texts, self._form)
        by_day, by_month = (self._instants(own, readings.has_zone) for own in readings[:2])
        if self.is_day_first is None and (differ := by_day != by_month).any():
            is_sure = differ & ((by_day == NO_TIME) | (by_month == NO_TIME))
            if not is_sure.any():
                self._in_doubt = self._in_doubt or texts[differ.argmax()].as_py()
                return by_day[codes], by_month[codes]
            at = is_sure.argmax()
            self.is_day_first, self._settled_by = by_day.item(at) != NO_TIME, texts[at].as_py()
        return (by_day if self.is_day_first else by_month)[codes], None

    def quick_times(self, column: Any) -> Times | None:
        """As `read`, or None unless all filled cells have one form that Arrow reads alike."""
        if column.null_count == len(column):
            return np.full(len(column), NO_TIME)
        if column.null_count:
            if (filled := self.quick_times(column.drop_null())) is None:
                return None
            times = np.full(len(column), NO_TIME)
            times[np.asarray(column.is_valid())] = filled
            return times
        with suppress(pa.ArrowInvalid):
            if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
                return self._read_temporal(column)
            if self._form is not None:
                return None
            if not pa.types.is_integer(column.type):
                column = as_text(column)
            if pa.types.is_integer(column.type) or pc.all(pc.ascii_is_decimal(column)).as_py():
                return self._epoch_integers(np.asarray(column.cast("i8")))
            digits = pc.replace_substring(column, ".", "", max_replacements=1)
            if pc.all(pc.ascii_is_decimal(digits)).as_py():
                return self._epoch_fractions(column, digits)
            has_zone = re.search(r":\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$", column[0].as_py())
            kind = pa.timestamp("us", "UTC" if has_zone else None)
            column[:1].cast(kind)  # Arrow is slow to refuse a whole column.
            return self._read_temporal(column.cast(kind))
        return None

    def _read_temporal(self, column: Any) -> Times | None:
        column = column if pa.types.is_timestamp(column.type) else column.cast("timestamp[ms]")
        times = _scaled(np.asarray(column.cast("i8")), column.type.unit, LATEST)
        if times is None or column.type.tz is not None or self._zone is UTC:
            return times
        return _in_range(from_wall(times, self._zone))

    def _epoch_fractions(self, column: Any, digits: Any) -> Times | None:
        """Works in integers, since a float would round some times into the next microsecond."""
        point = np.asarray(pc.find_substring(column, "."))
        decimals = np.where(point < 0, 0, np.asarray(pc.binary_length(digits)) - point)
        if decimals.max() > _MOST_DECIMALS:
            return None
        scale = 10**decimals
        whole, fraction = np.divmod(np.asarray(digits.cast("i8")), scale)
        if (times := self._epoch_integers(whole)) is None:
            return None
        return _in_range(times + fraction * _NANOSECONDS[self._unit or "s"] // scale // 1000)

    def _epoch_integers(self, numbers: Times) -> Times | None:
        if self._unit is not None:
            return _scaled(numbers, self._unit, LATEST) if self._unit in _NANOSECONDS else None
        first, last = _COMPACT_DATES
        may_be_dates = self._has_dates or ((numbers >= first) & (numbers <= last)).any()
        return None if may_be_dates else _scaled(numbers, "s", _YEAR_2201 - 1)

    def _readings(self, texts: Any) -> Readings:
        times, has_zone = np.full(len(texts), NO_TIME), np.zeros(len(texts), bool)
        is_number = _matches(texts, f"^{_NUMBER.pattern}$")
        is_iso = _matches(texts, _MAY_BE_ISO) & ~is_number
        for is_so, read in ((is_number, self._read_number), (is_iso, _read_iso)):
            if is_so.any():
                found = map(read, texts.filter(is_so).to_pylist())
                times[is_so], has_zone[is_so] = zip(*found, strict=True)
        readings = Readings(times, times.copy(), has_zone)
        if (is_other := (times == NO_TIME) & ~is_number & _matches(texts, r"\d{4}")).any():
            for whole, part in zip(readings, read_usual_forms(texts.filter(is_other)), strict=True):
                whole[is_other] = part
        return readings

    def _read_number(self, text: str) -> tuple[int, bool]:
        """The time that a number stands for, and whether it has a zone, as epoch numbers do."""
        number = Decimal(text)
        if self._unit is not None:
            return _in_unit(number, self._unit), self._unit in _NANOSECONDS
        if digits := _compact_date(number):
            return _read_iso(f"{digits[:8]}T{digits[8:] or '00'}")
        # Among dates, the likes of 20261305 and 0 are faults, and no seconds.
        is_stray = self._has_dates and number < 10**9
        micros = _in_unit(number, "s")
        return NO_TIME if is_stray or micros >= _YEAR_2201 else micros, True

    def _instants(self, times: Times, has_zone: Any) -> Times:
        """Takes the times that have no zone to be in the one of `--timezone`."""
        is_wall, times = ~has_zone & (times != NO_TIME), times.copy()
        times[is_wall] = from_wall(times[is_wall], self._zone)
        return _in_range(times)

    def _judge_numbers(self, column: Any) -> None:
        """Refuses numbers that would put every row in 1970 or in the 2030s."""
        texts = pc.utf8_trim_whitespace(
            as_text(column.drop_null()[:: len(column) // _SAMPLE_ROWS + 1])
        )
        is_number = _matches(texts, f"^{_NUMBER.pattern}$")
        cells = [
            cell for cell in texts.filter(is_number).to_pylist() if not _compact_date(Decimal(cell))
        ]
        dates = is_number.sum() - len(cells)
        dates += (np.maximum(*self._readings(texts.filter(~is_number))[:2]) != NO_TIME).sum()
        half = (dates + len(cells)) / 2
        if not half:  # The sample has no times at all, so the next batch is judged instead.
            return
        self._judges_numbers, self._has_dates = False, dates >= half
        self._refuse_look_alikes(cells, half)

    def _refuse_look_alikes(self, cells: list[str], half: float) -> None:
        """Raises if some unit or format reads more than `half` of the cells as likely dates."""
        fitting: dict[str, dict[str, int]] = {}
        for meaning, (low, high) in _LOOK_ALIKES.items():
            if len(own := [cell for cell in cells if low <= float(cell) <= high]) > half:
                found = zip(own, _read_as(meaning, own).tolist(), strict=True)
                likely = [(cell, time) for cell, time in found if _YEAR_1900 <= time < _YEAR_2101]
                if len(likely) > half:
                    fitting[meaning] = dict(likely)
        if not fitting:
            return
        example = min(next(iter(fitting.values())))
        times = {meaning: own[example] for meaning, own in fitting.items() if example in own}
        times["s"] = _in_unit(Decimal(example), "s")
        # A stream that has counted in seconds so far must not be refused for where it resumes.
        resumed_at = self.resumed_at
        if resumed_at is not None and min(times, key=lambda m: abs(times[m] - resumed_at)) == "s":
            return
        remedies = [
            f"--time-{'unit' if meaning in UNITS else 'format'} {meaning} for {_date_text(time)}"
            for meaning, time in times.items()
        ]
        raise InputError(
            f"column {shown(self._name)} has numbers such as {example}, which look more like "
            f"dates than epoch seconds. Pass {', or '.join(remedies)}."
        )

    def doubt(self) -> InputError:
        """The error for a stream in which no cell has told the day from the month."""
        cell = self._in_doubt
        day_first, month_first = _both_formats(cell)
        return InputError(
            f"day and month are in doubt in column {shown(self._name)}, as in {shown(cell)}. Pass "
            f"--time-format '{day_first}' if the day is first, or --time-format '{month_first}'."
        )

    def fault(self, cell: str) -> BadRow:
        """Why a cell was read as `NO_TIME`."""
        text, skippable = cell.strip(), True
        if not text:
            return BadRow(EMPTY, self._name)
        if self._form is not None:
            reason = (
                f"it is no valid time in the --time-format {shown(self._form)}. Correct either."
            )
        elif _NUMBER.fullmatch(text):
            reason = self._why_no_number(Decimal(text))
        elif self._settled_by and max(read_usual_forms(text_column([text]))[:2])[0] != NO_TIME:
            # The fault may lie in the earlier cell, and then many rows have the wrong date.
            first, skippable = "day" if self.is_day_first else "month", False
            reason = (
                f"day and month change places, since {shown(self._settled_by)} has the {first} "
                "first. Write all dates in one order, or name the right one with --time-format."
            )
        else:
            reason = (
                "a time must be an epoch number, ISO 8601 such as 2026-03-05T12:00:00Z, or a valid "
                "date with a year of four digits, and no zone but UTC or an offset. Correct it, or "
                "give its form with --time-format and its zone with --timezone."
            )
        return BadRow(reason, self._name, cell, skippable=skippable)

    def _why_no_number(self, number: Decimal) -> str:
        for unit, noun in _UNIT_NAMES.items():
            if _YEAR_1990 <= _in_unit(number, unit) < _YEAR_2101:
                meant = _UNIT_NAMES.get(self._unit or "s", "days")
                return f"times are epoch {meant}, not {noun}. Pass --time-unit {unit}."
        if self._unit is not None:
            return f"it is out of range for --time-unit {self._unit}. Correct either."
        return (
            "it is no valid date such as 20260305 or 20260305143000, and no likely time in epoch "
            "seconds. Correct it, or say what it is with --time-format or --time-unit."
        )


def _matches(texts: Any, pattern: str) -> Any:
    return np.asarray(pc.match_substring_regex(texts, pattern))


def _in_range(times: Times) -> Times:
    return np.where((times >= EARLIEST) & (times <= LATEST), times, NO_TIME)


def _scaled(numbers: Times, unit: str, latest: int) -> Times | None:
    """Epoch numbers in microseconds, or None if any is out of range."""
    ends = (end.item() * _NANOSECONDS[unit] // 1000 for end in (numbers.min(), numbers.max()))
    if not all(EARLIEST <= end <= latest for end in ends):
        return None
    return numbers // 1000 if unit == "ns" else numbers * (_NANOSECONDS[unit] // 1000)


def _in_unit(number: Decimal, unit: str) -> int:
    if unit in _NANOSECONDS:
        micros = (number * _NANOSECONDS[unit] / 1000).__floor__()
    elif unit == "spreadsheet" and number < _FIRST_SERIAL:
        return NO_TIME
    else:  # As a fraction of a day, a full hour often falls just short.
        micros = round((number - _DAY_OF_1970[unit]) * 86_400) * SECOND
    return micros if EARLIEST <= micros <= LATEST else NO_TIME


def _compact_date(number: Decimal) -> str:
    """The number's digits, if they have the shape of 20260305, with or without a time of day."""
    digits = str(whole := int(number))
    return digits if _COMPACT.fullmatch(digits) and whole == number else ""


def _read_iso(text: str) -> tuple[int, bool]:
    """The time in ISO 8601 text, and whether it names a zone."""
    text = text.upper()
    try:
        time = datetime.fromisoformat("" if _MISREAD.search(text) else text)
    except ValueError:
        return NO_TIME, False
    since = time.replace(tzinfo=None) - _EPOCH - (time.utcoffset() or timedelta())
    return since // MICROSECOND, time.tzinfo is not None


def _read_as(meaning: str, cells: list[str]) -> Times:
    unit, form = (meaning, None) if meaning in UNITS else (None, meaning)
    return TimeReader("", unit, form, None).read(text_column(cells))[0]


def _date_text(micros: int) -> str:
    return (_EPOCH + micros * MICROSECOND).isoformat(" ", "seconds").removesuffix(" 00:00:00")


def _both_formats(cell: str) -> list[str]:
    """The day-first and the month-first format of a cell such as 3/4/2026 2:30 PM."""
    hour = "%I" if re.search("(?i)[AP]M", cell) else "%H"
    codes = {
        r"^[A-Za-z]{3}\b": "%a",
        r"^[A-Za-z]+": "%A",
        _DAY_AND_MONTH.pattern: r"%d\1%m\2%Y",
        r"\d\d?:\d\d": f"{hour}:%M",
        r"(?<=%M:)\d\d": "%S",
        r"(?<=%S\.)\d+": "%f",
        r"(?i)[AP]M": "%p",
        r"[+-][\d:]+": "%z",
    }
    for pattern, code in codes.items():
        cell = re.sub(pattern, code, cell, count=1)
    return [cell, re.sub("%d(.*?)%m", r"%m\1%d", cell)]
