"""Where a join keeps the events that wait: in memory here, or on disk in `store.py`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self, TypeAlias

from streameval._accumulators.buffer import Step
from streameval._core.matcher import Entry, JoinedRow, Mark, Prediction, Waiting
from streameval._inputs.labels import KnownLabels, Label
from streameval._join.matching import Counts, Matching, Rules, is_ahead

# This takes the rows that now count and the new predictions, and gives the steps that add them to
# the join's accumulators.
Feed: TypeAlias = Callable[[Iterable[JoinedRow], Sequence[Prediction]], list[Step]]


class Backlog(ABC):
    """The events that wait. They change only when the steps that a method gives are run.

    Every use is inside a `with`, in which a store turns SQLite's errors into clear ones.
    """

    rules: Rules
    known: KnownLabels
    example_id: Label | None  # Any earlier id tells whether the ids are text or numbers.
    version: object  # Every change replaces this object.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:  # noqa: B027 (Only a store has errors to word.)
        pass

    @property
    @abstractmethod
    def now(self) -> int: ...

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def snapshot(self) -> Matching: ...

    @abstractmethod
    def without_events(self) -> Matching:
        """As `snapshot().without_events()`, in O(1)."""

    @abstractmethod
    def count_overdue(self, now: int) -> int:
        """How many predictions would have expired by then."""

    @abstractmethod
    def adding(self, events: Iterable[Entry], allowed: int, feed: Feed) -> list[Step]:
        """The steps that add checked events. A stream that is past `allowed` is first set back."""

    @abstractmethod
    def restoring(self, matching: Matching, known: KnownLabels) -> list[Step]:
        """The steps that replace all events."""

    def assigning(self, **values: object) -> Step:
        return partial(self.__dict__.update, values)


def require_events(elsewhere: object) -> None:
    if elsewhere is not None:
        raise ValueError(
            "this is a copy of a join's metrics, without the events that wait in its store. "
            "To go on, open that store."
        )


class MemoryBacklog(Backlog):
    version: Mark  # This marks the end of the last call that counts.
    _elsewhere: tuple[int, int] | None

    def __init__(self, rules: Rules, matching: Matching, known: KnownLabels) -> None:
        self.rules = rules
        self.restoring(matching, known)[0]()

    def _current(self) -> Mark:
        """The last mark. If a call is under way or was cut short, it is that of a new matcher."""
        mark = self.version
        return mark if mark.is_current() else self.snapshot().resumed(self.rules)

    @property
    def now(self) -> int:
        return self.version.now

    @property
    def nbytes(self) -> int:
        return sum(map(_estimated_size, self._current().matcher.sides))

    def snapshot(self) -> Matching:
        return Matching.at(self.version, self._elsewhere)

    def without_events(self) -> Matching:
        mark = self._current()
        predictions, labels, _, _ = mark.matcher.sides
        waiting = self._elsewhere or (predictions.count, labels.count)
        return Matching(mark.now, Counts(*mark.counts), elsewhere=waiting)

    def count_overdue(self, now: int) -> int:
        matcher = self._current().matcher
        return matcher.sides[0].count_before(matcher.cutoff(now))

    def adding(self, events: Iterable[Entry], allowed: int, feed: Feed) -> list[Step]:
        require_events(self._elsewhere)
        mark = self._current()
        if is_ahead(mark.now, allowed):
            mark = self.snapshot().set_back(allowed).resumed(self.rules)
        steps = feed(*mark.matcher.add(events, mark))
        steps.append(partial(setattr, self, "version", Mark(mark.matcher)))
        return steps

    def restoring(self, matching: Matching, known: KnownLabels) -> list[Step]:
        return [
            self.assigning(
                version=matching.resumed(self.rules),
                _elsewhere=matching.elsewhere,
                known=known,
                example_id=matching.example_id,
            )
        ]


def _estimated_size(side: Waiting) -> int:
    """Takes every entry to be as large as the newest one. Keys and plain labels are shared."""
    size = sys.getsizeof(side.by_id)
    if (newest := next(reversed(side.by_id.values()), None)) is None:
        return size
    entry = newest[-1] if type(newest) is tuple else newest
    own = entry, entry.id, getattr(entry, "output", None), getattr(entry, "weight", None)
    label_bytes = getattr(getattr(entry, "y", None), "nbytes", 0)
    own_bytes = sum(sys.getsizeof(value) for value in own if value is not None)
    return size + side.count * (own_bytes + label_bytes + 8)  # The queue has a pointer to each.
