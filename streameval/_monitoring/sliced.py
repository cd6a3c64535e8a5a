"""The wrapper that keeps one accumulator per key."""

from collections.abc import Iterable
from typing import Any

from streameval._accumulators.scale import warn_of_scale
from streameval._inputs.labels import Label
from streameval._inputs.names import read_listed_keys
from streameval._inputs.numbers import read_count
from streameval._inputs.seen import Seen
from streameval._monitoring.shape import Leaf
from streameval._monitoring.slices import Slices
from streameval._monitoring.wrapper import SLICES, Wrapper
from streameval._reports.sliced import SlicedReport


class Sliced(Wrapper, saved_as="Sliced"):
    """The template's metrics for each `key` given to `update`, and for all rows together.

    Args:
        template: Any accumulator that is no wrapper. Its own rows are not used.
        max_slices: Rows of further keys go to the report's `other`. A hash of the keys decides
            which have slices, so a slice has all its rows, but new keys can displace it.
        keys: These always have a slice, and count towards `max_slices`.

    >>> import streameval as se
    >>> sliced = se.Sliced(se.BinaryMetrics())
    >>> sliced.update([0, 1, 0, 1], [0.1, 0.9, 0.7, 0.6], key=["FR", "FR", "US", "US"])
    >>> report = sliced.compute()
    >>> report["US"].roc_auc, report.overall.roc_auc, report.group_auc
    (0.0, 0.75, 0.5)
    """

    _level = SLICES
    _shape: Slices

    def __init__(self, template: Any, max_slices: int = 1000, keys: Iterable[Label] = ()) -> None:
        super().__init__(
            template,
            max_slices=read_count("max_slices", max_slices, fewest=0),
            keys=read_listed_keys(keys),
        )

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        self._reader = self._reader._replace(has_keys=True)
        self._first_seen = Seen(least_key=min(arguments["keys"], default=None))
        self._shape = Slices(
            Leaf(arguments["template"]), arguments["max_slices"], arguments["keys"]
        )

    def compute(self) -> SlicedReport:
        """An immutable report of every row so far. O(slices), plus what the new rows cost."""
        content = self._snapshot().content
        warn_of_scale(self._shape.scale_remedy(content))
        return self._shape.report(content)
