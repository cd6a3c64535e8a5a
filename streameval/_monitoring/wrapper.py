"""What `Sliced`, `TimeWindow` and `Rolling` do in the same way."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streameval._accumulators.base import Accumulator, require_accumulator
from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.reader import Reader
from streameval._inputs.seen import Seen
from streameval._monitoring.shape import Leaf, Reportable, Shape
from streameval._monitoring.store import Backlog, Store
from streameval._saving.container import Arrays
from streameval._saving.seen import decode_seen

# A wrapper goes round anything of a lower level. The accumulators of tasks are at 0.
SLICES, WINDOW, JOIN = 1, 2, 3


class Held(NamedTuple):
    content: Any
    seen: Seen


def require_inside(name: str, inner: Any, outer: type[Any]) -> None:
    require_accumulator(name, inner)
    if getattr(inner, "_level", 0) >= outer._level:
        raise TypeError(
            f"{name} is a {inner._saved_as}, which cannot go inside a {outer._saved_as}. Nest "
            "them in this order, each at most once: LabelJoin, TimeWindow or Rolling, Sliced, "
            "the accumulator."
        )


def nested_settings(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """With those of the wrapped accumulator spelled out, so that a mismatch names its setting."""
    inner = arguments[name]
    own = {f"{name}.{setting}": value for setting, value in inner._settings.items()}
    # They lead, so that a mismatch is not blamed on an outer setting that follows from one.
    return {name: inner._saved_as} | own | {key: v for key, v in arguments.items() if key != name}


def reader_for(accumulator: Any) -> Reader:
    """A new one, since its caches are for one lock's use."""
    if isinstance(accumulator, TaskAccumulator):
        return Reader(accumulator._task())
    reader: Reader = accumulator._reader
    return reader._replace(task=reader_for(accumulator._arguments["template"]).task)


def shape_for(template: Any) -> Reportable[Any]:
    return Leaf(template) if isinstance(template, TaskAccumulator) else template._shape


class Wrapper(Accumulator[Held]):
    """Checks rows once, for all its parts. A subclass sets `_reader` and `_shape`."""

    _level: int
    _reader: Reader
    _shape: Shape[Any]
    _store: Store
    _known: Seen
    _first_seen = Seen()  # What the settings fix before any row does.

    def __init__(self, template: Any, **settings: Any) -> None:
        require_inside("template", template, type(self))
        super().__init__({"template": template.empty(), **settings})

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments, self._settings = arguments, nested_settings("template", arguments)
        self._reader = reader_for(arguments["template"])
        self._first_seen = getattr(arguments["template"], "_first_seen", Seen())

    def update(self, y: Any, score: Any, *, sample_weight: Any = None, **columns: Any) -> None:
        """Add one event or a batch, at the template's cost. A bad call changes nothing.

        Args:
            y, score, sample_weight: As the innermost accumulator takes them.
            **columns: `key` for a `Sliced`, and `time` for a `TimeWindow`, which defaults to the
                clock. Each is one value for all rows, or one for each entry of the first axis.

        >>> import streameval as se
        >>> window = se.TimeWindow(se.Sliced(se.BinaryMetrics()), span="1h", step="1m")
        >>> window.update([0, 1], [0.2, 0.9], key="FR", time=[60, 90])
        >>> window.compute()["FR"].roc_auc
        1.0
        """
        with self._lock:
            event = self._reader.event(y, score, sample_weight, columns, self._known)
            if event is not None:
                self._store.add_event(event)
                return
            batch, seen = self._reader.batch(y, score, sample_weight, columns, self._known)
            if batch.rows:
                self._store.add_batch(batch)
                self._known = seen

    @property
    def nbytes(self) -> int:
        """The bytes held in all parts, waiting rows included. O(parts)."""
        with self._lock:
            return self._store.nbytes

    def _seen(self) -> Seen:
        return self._known

    def _adopt_spelling(self, others: Sequence[Accumulator[Any]]) -> None:
        own, *theirs = (part._arguments["template"] for part in (self, *others))
        template = own.empty().merge(*theirs)
        if template._saved_arguments() != own._saved_arguments():
            state = self._settle()
            self._configure(self._arguments | {"template": template})
            self._restore(state)

    def _blank(self) -> Held:
        return Held(self._shape.blank(), self._first_seen)

    def _settle(self) -> Held:
        return Held(self._store.content(), self._known)

    def _restore(self, state: Held) -> None:
        self._store, self._known = self._store_for(state.content), state.seen

    def _store_for(self, content: Any) -> Store:
        return Backlog(self._shape, content)

    def _combine(self, states: Sequence[Held]) -> Held:
        seen = self._reader.task.shared([state.seen for state in states])
        return Held(self._shape.combine([state.content for state in states]), seen)

    def _same(self, state: Held, other: Held) -> bool:
        return state.seen == other.seen and self._shape.same(state.content, other.content)

    def _encode(self, state: Held) -> tuple[dict[str, Any], Arrays]:
        fields, arrays = self._shape.encode(state.content)
        return {"seen": state.seen._asdict(), **fields}, arrays

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> Held:
        content = self._shape.decode(fields, arrays)
        parts = [self._first_seen, *self._shape.seen_in(content)]
        return Held(content, decode_seen(fields.get("seen"), self._reader, parts))
