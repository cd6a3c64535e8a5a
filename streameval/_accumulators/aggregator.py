"""The protocol that every task and every wrapper follows.

An aggregator holds settings and no rows. Its methods are pure functions over an immutable state,
so they need no lock, and a call that fails has changed nothing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeAlias, TypeVar

from streameval._core import core
from streameval._inputs import classes
from streameval._inputs.batch import Batch, Event, Values
from streameval._inputs.class_index import ClassIndex
from streameval._inputs.classes import with_names_mapped
from streameval._inputs.column import Column, warn
from streameval._inputs.labels import BinaryLabels, KnownLabels, least, matches
from streameval._inputs.numbers import read_scores
from streameval._saving.fields import Arrays, Encoded
from streameval._saving.rows import RowShapes
from streameval._state.lazy import Lazy

State = TypeVar("State")
# These are the further keywords of `update`, such as `key` and `time`.
Keywords: TypeAlias = Mapping[str, Any]
Rename: TypeAlias = Callable[[Any], Any]

# So many single events are worth gathering, to spread the fixed cost of `add` over them.
MOST_EVENTS = 1024
# These settings are saved and shown only if they differ from these defaults. That gives a state
# which does not use them the same bytes in every release.
_UNSTATED = {
    "ranking": True,
    "class_axis": -1,
    "names": None,
    "default_label": None,
    "keep": "first",
    "unlabelled": None,
    "one_vs_one": False,
}


class ScoreScaleWarning(UserWarning):
    """The scores are declared as logits, but 100 rows or more all lie within [0, 1].

    Examples:
        >>> import warnings, streameval as se
        >>> metrics = se.BinaryMetrics(logits=True)
        >>> metrics.update([1] * 100, [0.25] * 100)
        >>> with warnings.catch_warnings(action="ignore", category=se.ScoreScaleWarning):
        ...     metrics.compute().recall
        1.0
    """


class Checked(NamedTuple):
    """What `check` gives."""

    batch: Batch
    known: KnownLabels  # These include the labels that the batch has shown.
    rows: Column  # This says where the caller had the rows, so that their keys can be found.


class Codec(ABC, Generic[State]):
    """The settings of a kind of state, and how that state is compared and saved."""

    name: ClassVar[str]  # This is the public class's name, which states are saved under.
    first_known = KnownLabels()  # Settings can fix labels before any row does.

    def __init__(self, arguments: dict[str, Any]) -> None:
        self.arguments = arguments  # These are as the user gave them, with None for a default.
        self.settings = arguments  # These have the defaults filled in, and are compared.

    @abstractmethod
    def empty(self) -> State:
        """The state with no rows."""

    @abstractmethod
    def same(self, state: State, other: State) -> bool:
        """Whether both hold the same rows."""

    @abstractmethod
    def encode(self, state: State, known: KnownLabels) -> Encoded:
        """The state as JSON fields and arrays, the same for any two equal states."""

    @abstractmethod
    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[State, KnownLabels]:
        """The state and the labels that its rows show, or an error if they are impossible."""

    def encode_whole(self, state: State, known: KnownLabels) -> Encoded:
        """As `encode`, for a state that is all of an accumulator's and not a part of it."""
        return self.encode(state, known)

    def decode_whole(self, fields: dict[str, Any], arrays: Arrays) -> tuple[State, KnownLabels]:
        return self.decode(fields, arrays)

    def renamed(self, state: State, rename: Rename) -> State:
        """The same rows with other names for the classes that were found in them.

        The command needs this when text turns up among classes that were numbers so far.
        """
        raise TypeError(f"the classes of a {self.name} cannot be renamed.")

    def respelled(self, others: Sequence["Codec[Any]"]) -> Self:
        """The codec for a merge with the others. It states each default that any of them states.

        Stating one can matter: `threshold=0.5` also says what the scores' units are.
        """
        arguments = dict(self.arguments)
        for name, own in self.arguments.items():
            theirs = [other.arguments[name] for other in others]
            if isinstance(own, Codec):
                arguments[name] = own.respelled(theirs)
            elif own is None:
                arguments[name] = next((value for value in theirs if value is not None), None)
        return self if arguments == self.arguments else type(self)(arguments)

    def _stated_arguments(self) -> dict[str, Any]:
        return {k: v for k, v in self.arguments.items() if k not in _UNSTATED or v != _UNSTATED[k]}

    def saved_arguments(self) -> dict[str, Any]:
        return {
            name: {"kind": value.name, "settings": value.saved_arguments()}
            if isinstance(value, Codec)
            else value
            for name, value in self._stated_arguments().items()
        }

    def shown_arguments(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in with_names_mapped(self._stated_arguments()).items()
            if name in _UNSTATED or (value is not None and value is not False and value != ())
        }

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.shown_arguments().items())
        return f"{self.name}({', '.join(given)})"


class Aggregator(Codec[State]):
    """Turns rows into a state, and a state into a report."""

    keywords: tuple[str, ...] = ()  # `update` takes these beside `sample_weight`.
    # Inside a `Paired`, this is the task that checks `baseline`.
    baseline_task: "Task[Any] | None" = None
    max_future: int | None = None  # A row's time may be this many microseconds past the clock.
    zone: tzinfo | None = None  # A row's time is in this zone, if it names none.
    # So many bytes of rows are worth gathering, to spread the fixed cost of `add` over them.
    waiting_bytes = 1 << 17
    # The core can follow the counts of this many of the last rows from read to read. It is 0 if it
    # cannot follow them, and `ALL_ROWS` outside a `Rolling`.
    followed_rows = 0
    takes_labels = True

    @property
    @abstractmethod
    def task(self) -> "Task[Any]":
        """The aggregator at the centre of any wrappers."""

    @abstractmethod
    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        """Reads the arguments of `update`. This is the one step that refuses rows."""

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | Batch | None:
        """The core's quick `check`, which gives an event, or a batch in memory of its own.

        It only ever accepts. It gives None, and so leaves the call to `check`, unless the rows are
        sure to be valid and to leave `known` as it is.
        """
        return None

    def new_rows(self, known: KnownLabels, most: int) -> core.Rows:
        """Where plain rows will wait. Given a way to read labels, it checks them by itself."""
        return core.Rows(most)

    def relay(self, rows: core.Rows, start: int, report: Any) -> Any:
        """A `Relay` that brings the report up to date with the rows from `start` on, or None."""
        return None

    def most_waiting_rows(self, most_bytes: int) -> int:
        """A row can bring two new classes, and so counts as four bytes against their limit."""
        return min(MOST_EVENTS, most_bytes // 4)

    @abstractmethod
    def add(self, state: State, batch: Batch) -> State:
        """The state with one or more rows added. It copies what it keeps, and sorts no scores."""

    def merge(self, states: Sequence[Any]) -> State:
        """The state with the rows of all, or an error if it would pass a limit."""
        filled: list[State] = [state for state in states if state.rows]
        return self.merge_filled(filled) if len(filled) > 1 else (filled or [self.empty()])[0]

    def merge_filled(self, states: Sequence[State]) -> State:
        """As `merge`, for two or more states that all have rows."""
        raise NotImplementedError

    @abstractmethod
    def report(self, state: State) -> Any:
        """An immutable view. Building it sorts nothing."""

    @abstractmethod
    def nbytes(self, state: State) -> int: ...

    @abstractmethod
    def share_of_limits(self, state: State) -> float:
        """The share of its limits that the state takes. Merging at most adds the shares up."""

    @abstractmethod
    def compact(self, state: State, is_part: bool = False) -> None:
        """Sorts or joins what waits in the state, where that saves memory. It changes no result."""

    def judged_by(self, states: Iterable[State]) -> Self:
        """The aggregator that reports on any part of these states, such as a slice or a pane.

        A part's own scores may all lie within [0, 1] by chance, though their scale is 0 to 100.
        """
        return self

    def ungrouped(self) -> Self:
        """An aggregator whose reports have, in place of each `GroupedReport`, its `overall`."""
        return self

    def warned_report(self, state: State) -> Any:
        if (warning := self.warning(state)) is not None:
            warn(warning, ScoreScaleWarning)
        return self.report(state)

    def warning(self, state: State) -> str | None:
        """What `compute` should warn of."""
        return self.warning_about([state])

    def warning_about(self, states: Iterable[State]) -> str | None:
        """What `compute` should warn of, in a report of all these states."""
        return None

    def most_waiting_bytes(self, state: State) -> int:
        """The bytes of rows that may wait, which must be too few to take the state past a limit."""
        if not self.task.finds_classes:
            return self.waiting_bytes
        # A new class takes at least two bytes of a batch.
        return min(self.waiting_bytes, int((1 - self.share_of_limits(state)) * classes.MAX_CLASSES))

    def require_keywords(self, given: Collection[str]) -> None:
        for name in given:
            if name not in self.keywords:
                raise TypeError(
                    f"{name}= was given, but nothing here uses it. Leave it out: key= is for "
                    "Sliced, time= for TimeWindow and Periods, baseline= for Paired, group= for "
                    "Grouped, and weights are sample_weight=."
                )
        if "key" in self.keywords and "key" not in given:
            raise TypeError("key= is missing: Sliced needs one for all rows, or one for each.")
        if "group" in self.keywords and "group" not in given:
            raise TypeError("group= is missing: Grouped needs one for all rows, or one for each.")
        if "baseline" in self.keywords and "baseline" not in given:
            raise TypeError("baseline= is missing: Paired needs the other model's output too.")


class Task(Aggregator[State]):
    """The aggregator of one kind of task. Its states have a count of `rows`.

    A label join gets a row's label apart from its output, so a task can also check each alone.
    """

    shapes = RowShapes()
    output_name = "score"  # Errors call the model's output by this name.
    classes: ClassIndex
    finds_classes = False
    binary_labels = BinaryLabels(1, is_declared=False, is_multilabel=True)

    @property
    def task(self) -> Self:
        return self

    @abstractmethod
    def unsorted(self, state: State) -> Iterable[Lazy[Any]]:
        """The members of the state that are sorted on demand."""

    @abstractmethod
    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        """The labels and outputs from which `check` would make this batch."""

    def compact(self, state: State, is_part: bool = False) -> None:
        for unsorted in self.unsorted(state):
            unsorted.compact(is_part)

    def key_reader(self, known: KnownLabels) -> Callable[[Any], Any] | None:
        """A function that gives a label's class, or None for a label that needs the full check.

        Only a task whose row is one label and one value has such a function.
        """
        return None

    def class_keys(self, batch: Batch) -> tuple[Values, Values]:
        """Each row's true and predicted class, as keys of `classes`. Only `Paired` needs them."""
        raise NotImplementedError

    def as_held(self, y: Any, outputs: Any) -> tuple[Any, Any]:
        """Marks checked labels and outputs, in rows along the first axis, to be read again."""
        return y, outputs

    @property
    def saved_shapes(self) -> RowShapes:
        """What one row from `as_given` looks like."""
        return self.shapes

    def as_saved(self, y: Any, outputs: Any) -> tuple[Any, Any]:
        """As `as_held`, for what `as_given` gave."""
        return self.as_held(y, outputs)

    def label_column(self, y: Any) -> Column:
        return Column.read("y", y)

    def output_column(self, output: Any) -> Column:
        return Column.read(self.output_name, output)

    def check_outputs(self, outputs: Column, known: KnownLabels) -> tuple[Values, KnownLabels]:
        return read_scores(outputs).reshape(-1, *outputs.row_shape), known

    def check_labels(
        self, y: Column, known: KnownLabels, scores: Any = None
    ) -> tuple[Any, KnownLabels]:
        """The labels of rows that count, as a batch holds them. Scores help to word an error."""
        is_positive, negative = self.binary_labels.read(y, known.negative, scores)
        if negative != known.negative:
            known = known._replace(negative=negative)
        return is_positive, known

    def check_lone_labels(self, y: Column, known: KnownLabels) -> KnownLabels:
        """Checks labels that came without outputs. Ignored ones pass."""
        if (ignore_label := self.settings["ignore_label"]) is not None:
            y = y.as_cells().keep((~matches(y.values, ignore_label)).nonzero()[0])
        return self.check_labels(y, known)[1]

    def shared(self, parts: Sequence[KnownLabels]) -> KnownLabels:
        """What the parts know between them, or an error if their rows do not go together."""
        negatives, *examples = zip(*parts, strict=True)
        negative = self.binary_labels.shared_negative(negatives)
        return KnownLabels(negative, *map(least, ("class", "key", "group"), examples))
