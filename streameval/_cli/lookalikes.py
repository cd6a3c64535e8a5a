"""Notices classes or slices that are probably one, spelled in two ways."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from streameval._cli.names import listed
from streameval._reports.matrix import ConfusionReport
from streameval._reports.sliced import SlicedReport

_NOISE = re.compile(r"[\s\x00-\x1f\u200b-\u200f\u2018-\u201f'\"`]+|\.$")


def lookalike_notes(report: Any) -> list[str]:
    """They stay apart, since the difference can be meant."""
    if isinstance(report, SlicedReport):
        is_found = isinstance(report.other, ConfusionReport)
        return _note("slices", report) + (lookalike_notes(report.overall) if is_found else [])
    return _note("classes", report.classes) if isinstance(report, ConfusionReport) else []


def _note(noun: str, names: Iterable[object]) -> list[str]:
    spellings: dict[str, list[object]] = {}
    for name in names:
        plain = _NOISE.sub("", unicodedata.normalize("NFKC", str(name)).casefold())
        spellings.setdefault(plain, []).append(name)
    twins = [name for group in spellings.values() if len(group) > 1 for name in group]
    return [f"These {noun} look alike, but are counted apart: {listed(twins)}."] * bool(twins)
