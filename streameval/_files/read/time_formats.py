"""Reads times that are no ISO 8601 with DuckDB, in their usual forms or in a given one."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._core.constants import NO_TIME
from streameval._files.read.cells import connect, text_column
from streameval._inputs.times import LATEST, SECOND, Times

_YEAR_1000, _YEAR_1900 = -30_610_224_000 * SECOND, -2_208_988_800 * SECOND

# Each part is read alone, since a list of every combination would have hundreds of formats.
_PARTS = (
    r"^(?P<date>.*?)(?:(?:,? +|,? AT |[T:])"
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d{1,9})?)?(?: ?[AP]M)?) ?"
    r"(?P<zone>UTC|GMT|Z|(?:UTC|GMT)?[+-][01]\d(?::?[0-5]\d)?(?: [A-Z]{3,5}| \([A-Z ]+\))?)?"
    r"(?P<year> \d{4})?)?$"
)
_DATE_SPELLINGS = {
    r"^(MON|TUES?|WED(NES)?|THU(RS?)?|FRI|SAT(UR)?|SUN)(DAY)?\.?,? +": "",
    r"(\d)(ST|ND|RD|TH)\b": r"\1",
    r"\bSEPT\b": "SEP",
    r"(\.?, |[-/. ]) *": " ",
}
_NAMED = "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d%b%Y", "%b %Y", "%Y %b"
_DATES = "%Y %m %d", "%Y %m", "%m %Y", *_NAMED, *(form.replace("%b", "%B") for form in _NAMED)
_HOURS = "%H:%M:%S", "%H:%M:%S.%f", "%H:%M"
_CLOCKS = *_HOURS, *(form.replace("%H", "%I") + end for end in (" %p", "%p") for form in _HOURS)

# With other sets of codes, a part of the time would be ignored or guessed.
_CODE_ORDER = "YyGVujmbBdaAHIpMSfzZ"
_WHOLE_FORMAT = re.compile(r"(GVu?|[Yy]([mbB]?|(j|[mbB]d)[aA]?))((H|Ip)(M(Sf?)?)?)?z?Z?")
_WIDTHS = {"Y": 4, "G": 4, "j": 3, "u": 1}


class Readings(NamedTuple):
    """Each cell in microseconds, or `NO_TIME`. The two differ only for the likes of 3/4/2026."""

    day_first: Times
    month_first: Times
    has_zone: NDArray[np.bool_]  # A time without a zone is what the local clocks showed.


def read_format(form: str) -> str:
    """Checks the value of `--time-format`."""
    codes = re.findall("%(.?)", form.replace("%%", ""), re.DOTALL)
    if odd := [code for code in codes if code not in tuple(_CODE_ORDER)]:
        known = " ".join(f"%{code}" for code in _CODE_ORDER)
        raise ValueError(f"%{odd[0]} is not among the codes, which are {known}.")
    if not _WHOLE_FORMAT.fullmatch("".join(sorted(codes, key=_CODE_ORDER.index))):
        raise ValueError(
            "it must have the year and each smaller part down to its last, once, and %I together "
            "with %p, as in '%d/%m/%Y %H:%M'. %m is the month, and %M the minute."
        )
    if re.search(r"[+-]\d\d(:?\d\d)?$", form):
        raise ValueError("an offset that is written out would be ignored. Put %z in its place.")
    return form


def read_in_format(texts: Any, form: str) -> Readings:
    if re.fullmatch("(%[YyGVujmdHMS])+", form):
        # A number has lost its leading zeros, and 50105 must not pass for 50-10-5.
        width = sum(_WIDTHS.get(code, 2) for code in form[1::2])
        texts = pc.utf8_lpad(pc.replace_substring_regex(texts, r"\.0*$", ""), width, "0")
    # DuckDB would guess at other abbreviations, and take BST for the time of Bangladesh.
    forms = [form.replace("%Z", name) for name in ("UTC", "GMT", "Z")]
    times = _parsed(texts, [*forms, *(each.replace("%z", "Z") for each in forms)])
    return Readings(times, times, np.full(len(times), bool(re.search("%[zZ]|Z$|UTC|GMT", form))))


def read_usual_forms(texts: Any) -> Readings:
    """Reads the likes of `3/4/2026 2:30 PM` and `Thu, 05 Mar 2026 14:30:00 +0100`."""
    texts = pc.replace_substring(
        pc.utf8_upper(texts), "\u202f", " "
    )  # This space often precedes PM.
    parts = pc.extract_regex(texts, _PARTS).flatten()
    date, clock, zone, year = (part.fill_null("") for part in parts)
    dates = pc.binary_join_element_wise(date, year, text_column([""])[0]).dictionary_encode()
    clocks, zones = clock.dictionary_encode(), zone.dictionary_encode()
    plain = dates.dictionary
    for pattern, replacement in _DATE_SPELLINGS.items():
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    of_day = _parsed(pc.replace_substring_regex(clocks.dictionary, "^$", "0:00"), _CLOCKS)
    offsets = pc.replace_substring_regex(zones.dictionary, r"[^-+\d]", "").to_pylist()
    shifts = _parsed(text_column([offset or "+00" for offset in offsets]), ["%z"])
    of_day, shifts = of_day[np.asarray(clocks.indices)], shifts[np.asarray(zones.indices)]

    def times(order: str) -> Times:
        days = _parsed(plain, [order, *_DATES])[np.asarray(dates.indices)]
        is_read = (days != NO_TIME) & (of_day != NO_TIME) & (shifts != NO_TIME)
        # DuckDB puts the clock and the offset, which have no date, on the first day of 1900.
        return np.where(is_read, days + of_day + shifts - 2 * _YEAR_1900, NO_TIME)

    return Readings(times("%d %m %Y"), times("%m %d %Y"), np.asarray(pc.binary_length(zone)) > 0)


def _parsed(texts: Any, forms: Sequence[str]) -> Times:
    if any("%f" in form for form in forms):  # DuckDB takes six digits at the most.
        texts = pc.replace_substring_regex(texts, r"([.,]\d{6})\d{1,3}", r"\1")
    # Whatever the format, DuckDB would read words such as 'epoch'.
    texts = pc.if_else(pc.match_substring_regex(texts, r"\d"), texts, None)
    query = "SELECT epoch_us(try_strptime(cell, $forms)) FROM cells"
    connection = _connection().register("cells", pa.table({"cell": texts}))
    found = connection.sql(query, params={"forms": list(dict.fromkeys(forms))}).to_arrow_table()
    times = np.asarray(found.column(0).fill_null(NO_TIME))
    # DuckDB's %Y takes the 24 of 3/1/24 for the year 24.
    return np.where((times >= _YEAR_1000) & (times <= LATEST), times, NO_TIME)


_connection = cache(connect)
