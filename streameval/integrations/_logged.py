"""The values that a training loop logs: which keys exist, and what replaces a NaN."""

import math
import re
from contextlib import suppress
from functools import cache
from typing import Any

from streameval._accumulators.binary import BinaryMetrics
from streameval._inputs.column import shown
from streameval._reports.classes import ClassesReport
from streameval._reports.parts import AverageReport, OneAgainstRest
from streameval._reports.table import value_at, value_of
from streameval._state.counts import Confusion, unstacked


def require_known_keys(template: Any, keys: tuple[str, ...]) -> None:
    """Refuses a key that the template's reports can never have.

    Periods, slices and found classes have no names until there are rows. So a key of one is tried
    on a part of the empty report that has the same metrics.
    """
    report = template.empty().compute()
    for key in keys:
        view, tried = report, key
        if isinstance(key, str):
            if view._NAMED == "period":
                tried = re.sub(r"^period/[^/]*/(?=.)", "", tried)
            if "key" in template._codec.keywords:
                tried = re.sub(r"^slice/[^/]*/", "overall/", tried)
            if template._codec.task.finds_classes and (found := re.search("class/[^/]*/", tried)):
                view, tried = BinaryMetrics().compute().positive, tried[found.end() :]
        try:
            value_of(view, tried, "key")
        except ValueError as error:
            raise ValueError(str(error).replace(shown(tried), shown(key), 1)) from None


def values_to_log(report: Any, keys: tuple[str, ...]) -> dict[str, float]:
    """The report's scalars, with 0 for each NaN that a model without errors would not have."""
    return {
        key: 0.0 if math.isnan(value) and _is_defined_without_errors(report, key) else value
        for key, value in report.scalars(*keys).items()
    }


def _is_defined_without_errors(view: Any, key: str) -> bool:
    """Whether a perfect model would have a value under this key, on the same labels."""
    step, _, rest = key.partition("/")
    if view._WHOLE and step != view._NAMED:
        return _is_defined_without_errors(view.overall, key.removeprefix("overall/"))
    if step == "samples":  # A samples average is undefined only if no rows were kept.
        return False
    if step in view._CHILDREN:
        return _is_defined_without_errors(getattr(view, step), rest)
    if step == view._NAMED:
        name, _, rest = rest.partition("/")
        return _is_defined_without_errors(view._named_parts()[view._names_by_key[name]], rest)
    kinds = {(counts.positives > 0, counts.negatives > 0) for counts in _classes_of(view)}
    with suppress(KeyError):
        return any(not math.isnan(value_at(_perfect_report(*kind), key)) for kind in kinds)
    return False


def _classes_of(view: Any) -> list[Confusion]:
    """Each class against the rest. A view of two models or of all slices has none of its own."""
    if isinstance(view, OneAgainstRest):
        return [view._counts]
    if isinstance(view, AverageReport):
        return unstacked(view._classes)
    return unstacked(view._listed_counts) if isinstance(view, ClassesReport) else []


@cache
def _perfect_report(has_positives: bool, has_negatives: bool) -> Any:
    """Whether a perfect model's value is defined depends only on which labels occur."""
    y = [1.0] * has_positives + [0.0] * has_negatives
    return BinaryMetrics().evaluate(y, y)
