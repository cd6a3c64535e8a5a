"""Reads a column of times: epoch numbers, ISO 8601, or Parquet's own."""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval._cli.read.cells import as_text
from streameval._inputs.times import EARLIEST, LATEST, SECOND, Times, plain_time

# Each unit is this many nanoseconds.
UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
NO_TIME = EARLIEST - 1
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_COMPACT_DATE = re.compile(r"(19[7-9]|20[0-9])[0-9](0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])(\.0*)?")
# Python would take the fraction of an hour or a minute for one of a second.
_COARSE_FRACTION = re.compile(r"[T ]\d\d(:?\d\d)?[.,]")
_COMPACT_DATES = 19_700_101, 20_991_231
_NAMES = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def read_time(text: str | None, unit: str | None) -> int:
    """Microseconds since the epoch, or `NO_TIME`. Without a unit, `20260305` is a date."""
    text, micros = (text or "").strip().upper(), NO_TIME
    with suppress(ValueError, InvalidOperation):
        if unit is None and _COMPACT_DATE.fullmatch(text):
            micros = plain_time(datetime.fromisoformat(text[:8]))
        elif _NUMBER.fullmatch(text):
            micros = (Decimal(text) * UNITS[unit or "s"] / 1000).__floor__()
        elif not _COARSE_FRACTION.search(text):
            micros = plain_time(datetime.fromisoformat(text))
    return micros if EARLIEST <= micros <= LATEST else NO_TIME


def read_times(column: Any, unit: str | None) -> Times:
    """`read_time` for each cell."""
    if (times := quick_times(column, unit)) is not None:
        return times
    coded = as_text(column).dictionary_encode("encode")
    distinct = [read_time(text, unit) for text in coded.dictionary.to_pylist()]
    return np.array(distinct, np.int64).take(np.asarray(coded.indices))


def quick_times(column: Any, unit: str | None) -> Times | None:
    """As `read_times`, or None unless all are valid, and of one form that Arrow reads alike."""
    if column.null_count or not len(column):
        return None
    is_typed = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    if not is_typed and not pa.types.is_integer(column.type):
        column = as_text(column)
    with suppress(pa.ArrowInvalid):
        if is_typed:
            times = column if pa.types.is_timestamp(column.type) else column.cast("timestamp[ms]")
            return _scaled(np.asarray(times.cast("i8")), times.type.unit)
        if pa.types.is_integer(column.type) or pc.all(pc.ascii_is_decimal(column)).as_py():
            numbers = np.asarray(column.cast("i8"))
            first, last = _COMPACT_DATES
            may_be_dates = unit is None and ((numbers >= first) & (numbers <= last)).any()
            return None if may_be_dates else _scaled(numbers, unit or "s")
        has_zone = re.search(r":\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$", column[0].as_py())
        times = column.cast(pa.timestamp("us", "UTC" if has_zone else None))
        return _scaled(np.asarray(times.cast("i8")), "us")
    return None


def _scaled(numbers: Times, unit: str) -> Times | None:
    ends = (end.item() * UNITS[unit] // 1000 for end in (numbers.min(), numbers.max()))
    if not all(EARLIEST <= end <= LATEST for end in ends):
        return None
    return numbers // 1000 if unit == "ns" else numbers * (UNITS[unit] // 1000)


def why_no_time(cell: object, unit: str | None) -> str:
    """A number that is too large is told the unit that would put it in this century."""
    for other, noun in _NAMES.items():
        if _NUMBER.fullmatch(str(cell).strip()) and 0 < read_time(str(cell), other) < 4e9 * SECOND:
            meant = _NAMES.get(unit or "s", "seconds")
            return f"times are epoch {meant}, not {noun}. Pass --time-unit {other}."
    return "a time must be an epoch number or ISO 8601, such as 2026-03-05T12:00:00Z. Convert it."
