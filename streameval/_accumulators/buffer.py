"""All that an accumulator holds: a state, and the checked rows and merges that wait to join it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from streameval._accumulators.aggregator import Aggregator
from streameval._accumulators.following import ALL_ROWS, Follower, most_steps
from streameval._inputs.batch import Batch, join_batches, join_rows
from streameval._inputs.labels import KnownLabels

# At most so many merges wait.
MOST_CHUNKS = 256

# A step completes a change. It is one call into C, which nothing can interrupt halfway.
Step: TypeAlias = Callable[[], object]


class Snapshot(NamedTuple):
    """An accumulator at one moment. Nothing changes it."""

    codec: Any
    state: Any
    known: KnownLabels


class _Merge(NamedTuple):
    """Other accumulators' states, which wait as rows do."""

    states: Sequence[Any]
    nbytes: int


class BufferedState:
    """A state, and what waits after it: chunks, which are merges or copied rows, and then rows."""

    __slots__ = ("aggregator", "memo", "rows")

    def __init__(self, aggregator: Any, state: Any, chunks: Sequence[Any], rows: Any) -> None:
        self.aggregator, self.rows = aggregator, rows
        # The memo has the latest state that was worked out, the chunks that are not yet in it, and
        # how many of `rows` are.
        self.memo = state, chunks, 0

    def state_at(self, stop: int, earlier: Any) -> Any:
        """The state with the first `stop` rows. `earlier` is a memo, for if ours is past them."""
        memo = self.memo
        is_past = memo[2] > stop
        state, chunks, taken = earlier if is_past else memo
        state = _with_chunks(self.aggregator, state, self._waiting(chunks, taken, stop))
        if not is_past:
            self.memo = state, (), stop
        return state

    def parts(self) -> tuple[Any, Sequence[Any]]:
        """The memo's state, and all that waits as chunks."""
        state, chunks, taken = self.memo
        return state, self._waiting(chunks, taken, len(self.rows))

    def _waiting(self, chunks: Sequence[Any], start: int, stop: int) -> Sequence[Any]:
        return (*chunks, join_rows(self.rows.between(start, stop))) if start < stop else chunks


class Buffer:
    """Plain rows are appended to its `rows`. Any other change replaces the whole buffer.

    Each is a single operation, so an interrupt leaves no change half made, and neither reading nor
    appending needs a lock. Whoever replaces a buffer holds the lock, and first closes its rows.
    """

    # While reads come every few rows, this follows the counts, and gives reports without a state.
    running: Any = None
    _last_read_at: int | None = None  # This many rows were waiting at the last read.
    # Once merges wait, this has the bytes that further ones may take, and the share of its limits
    # that the state would take with them all.
    _waiting_merges: tuple[int, float] | None = None

    def __init__(
        self,
        aggregator: Aggregator[Any],
        state: Any,
        known: KnownLabels,
        chunks: Sequence[Any] = (),
        most_bytes: int | None = None,
    ) -> None:
        """Batches may wait until they take `most_bytes`, which by default the aggregator says."""
        if most_bytes is None:
            most_bytes = aggregator.most_waiting_bytes(state)
        self.aggregator, self._known = aggregator, known
        self._most_bytes = self._spare_bytes = most_bytes
        self.rows = aggregator.new_rows(known, aggregator.most_waiting_rows(most_bytes))
        self._buffered = BufferedState(aggregator, state, chunks, self.rows)

    @property
    def known(self) -> KnownLabels:
        known = self._known
        # Until rows have shown the negative label, the one that `rows` takes as negative is 0.
        is_new = known.negative is None and self.rows.has_negatives()
        return known._replace(negative=0) if is_new else known

    def latest(self) -> tuple[Any, int]:
        """The state with every row so far, and how many of `rows` are in it."""
        memo = self._buffered.memo
        state = self._buffered.state_at(stop := len(self.rows), memo)
        self._last_read_at = stop
        return state, stop

    def state(self) -> Any:
        return self.latest()[0]

    def report(self) -> Any:
        """The state's report. If reads come every few rows, it also starts to follow the rows."""
        aggregator, last = self.aggregator, self._last_read_at
        (state, stop), self.running = self.latest(), None
        report, size = aggregator.warned_report(state), aggregator.followed_rows
        if last is not None and 0 < stop - last <= most_steps(size or ALL_ROWS):
            if size:
                self.running = Follower(self._buffered, state, stop).running_counts()
            else:
                self.running = aggregator.relay(self.rows, stop, report)
        return report

    @property
    def nbytes(self) -> int:
        state, chunks, _ = self._buffered.memo
        held = (*chunks, self.rows, *([self.running.source] if self.running else ()))
        return int(self.aggregator.nbytes(state) + sum(own.nbytes for own in held))

    def copy(self) -> "Buffer":
        state, chunks = self._buffered.parts()
        twin = Buffer(self.aggregator, state, self.known, chunks, self._bytes_for_successor())
        twin._waiting_merges = self._waiting_merges
        return twin

    def _bytes_for_successor(self) -> int:
        """A buffer that takes over waiting rows lets no more wait, or they could pile up."""
        return 0 if len(self.rows) else self._most_bytes

    def reserves_bytes(self, batch: Batch) -> bool:
        """Whether the batch may wait. Waiting gains nothing for a user who reads between calls."""
        size = batch.nbytes
        if self.rows.has_scores or self._last_read_at is not None or 4 * size > self._most_bytes:
            return False
        self._spare_bytes -= size
        return self._spare_bytes >= 0

    def appending(self, rows: Any, known: KnownLabels) -> Step | None:
        """The step that lets a checked event or batch wait, if it can."""
        if self.rows.is_full or known != self.known:
            return None
        if not isinstance(rows, Batch):
            return partial(self.rows.extend, [rows])
        if self.reserves_bytes(rows):
            return partial(self.rows.extend, [rows.copy()])
        fits = 4 * (len(self.rows) + rows.rows) <= self._most_bytes
        if fits and rows.rows <= most_steps(self.aggregator.followed_rows):
            return partial(self.rows.extend, list(rows.events()))  # Only events can be followed.
        return None

    def with_batch(self, batch: Batch | None, known: KnownLabels) -> "Buffer":
        """The next buffer, with all that waits and then any batch in its state."""
        self.rows.close()
        state, chunks = self._buffered.parts()
        if batch is not None:
            if 4 * batch.nbytes > self._most_bytes:  # Joining the waiting rows to it would copy it.
                state, chunks = _with_chunks(self.aggregator, state, chunks), ()
            chunks = *chunks, batch
        return _settled(self.aggregator, state, chunks, known)

    def merged(self, others: "Sequence[Buffer]") -> "Buffer":
        """The next buffer, which has the others' rows too.

        Their states wait until they outweigh this state, as long as no limit is near. Otherwise
        summing many parts would go over the growing total once for each of them.
        """
        self.rows.close()
        merge = _Merge([other.state() for other in others], sum(other.nbytes for other in others))
        aggregator = self.aggregator.respelled([other.aggregator for other in others])
        known = aggregator.task.shared([own.known for own in (self, *others)])
        state, chunks = self._buffered.parts()
        spare, share_of_limits = self._waiting_merges or (
            aggregator.nbytes(state),
            aggregator.share_of_limits(state),
        )
        spare -= merge.nbytes
        share_of_limits += sum(map(aggregator.share_of_limits, merge.states))
        if spare > 0 and share_of_limits <= 0.5 and len(chunks) < MOST_CHUNKS:
            merged = Buffer(aggregator, state, known, (*chunks, merge), self._bytes_for_successor())
            merged._waiting_merges = spare, share_of_limits
            return merged
        return _settled(aggregator, state, (*chunks, merge), known)


def _settled(aggregator: Any, state: Any, chunks: Sequence[Any], known: KnownLabels) -> Buffer:
    """A buffer in which nothing waits."""
    aggregator.compact(state := _with_chunks(aggregator, state, chunks))
    return Buffer(aggregator, state, known)


def _with_chunks(aggregator: Aggregator[Any], state: Any, chunks: Sequence[Any]) -> Any:
    for kind, group in groupby(chunks, type):
        if kind is _Merge:
            state = aggregator.merge([state, *(part for merge in group for part in merge.states)])
        else:
            state = aggregator.add(state, join_batches(list(group)))
    return state
