"""Joins cannot merge, but what they feed can. These functions take shards apart and add them up."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from streameval._accumulators.buffer import Snapshot
from streameval._accumulators.loading import accumulator_of
from streameval._join.codec import Joining, JoinState
from streameval._join.label_join import LabelJoin
from streameval._join.matching import Counts, JoinStats, Matching
from streameval._wrappers.panes import PaneState


def with_unlabelled(rows: PaneState, made: PaneState) -> PaneState:
    """A join's panes, with the predictions that have not become rows as its missed ones."""
    missed = Counter({number: pane.rows for number, pane in made.panes.items()})
    missed.subtract({number: pane.rows for number, pane in rows.panes.items()})
    past = with_unlabelled(rows.past, made.past) if rows.past and made.past else rows.past
    return rows._replace(missed=+missed + Counter(made.missed), past=past)


def labelled_and_not(stats: JoinStats, has_default_label: bool) -> tuple[int, int]:
    """How many of a join's predictions have a label, and how many have none."""
    labelled = stats.matched + stats.expired * has_default_label
    return labelled, stats.matched + stats.pending + stats.expired + stats.evicted - labelled


def fed_by(accumulator: Any) -> tuple[Any, int]:
    """A copy of what can merge, and how many rows it lacks beyond those that a window knows of."""
    if not isinstance(accumulator, LabelJoin):
        return accumulator.copy(), 0
    codec, (_, fed, _, arrivals), _ = accumulator._snapshot(with_events=False)
    if arrivals is not None:
        rows, made = (own.codec.merge([own.state]) for own in (fed, arrivals))  # This fills `past`.
        return accumulator_of(fed._replace(state=with_unlabelled(rows, made))), 0
    has_default_label = codec.arguments["default_label"] is not None
    return accumulator_of(fed), labelled_and_not(accumulator.stats, has_default_label)[1]


def without_events(accumulator: Any) -> Any:
    """The accumulator, or of a join a copy of all but its events."""
    is_join = isinstance(accumulator, LabelJoin)
    return accumulator_of(accumulator._snapshot(with_events=False)) if is_join else accumulator


def with_join_counts(total: Any, shards: Sequence[Any]) -> Any:
    """If the shards are joins, one join that has all their counts and feeds `total`."""
    if not shards or not all(isinstance(shard, LabelJoin) for shard in shards):
        return total
    codecs, states, _ = zip(*(shard._snapshot(with_events=False) for shard in shards), strict=True)
    matchings = [state.matching for state in states]
    counts = Counts._make(map(sum, zip(*(own.counts for own in matchings), strict=True)))
    pending, labels = map(sum, zip(*(own.waiting for own in matchings), strict=True))
    matching = Matching(max(own.now for own in matchings), counts, elsewhere=(pending, labels))
    unlabelled = None
    with suppress(AttributeError, TypeError, ValueError):  # Some have none, or they do not merge.
        first, *others = (shard.unlabelled for shard in shards)
        unlabelled = (first.copy().merge(*others) if others else first)._snapshot()
    arrivals = states[0].arrivals
    if arrivals is not None:
        counting = arrivals.codec.respelled([state.arrivals.codec for state in states])
        merged = counting.merge([state.arrivals.state for state in states])
        arrivals = arrivals._replace(codec=counting, state=merged)
    own = {"accumulator": total._codec, "unlabelled": unlabelled and unlabelled.codec}
    codec = Joining(codecs[0].arguments | own | {"max_pending": None})
    state = JoinState(matching, total._snapshot(), unlabelled, arrivals)
    return accumulator_of(Snapshot(codec, state, total._known()))
