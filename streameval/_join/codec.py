"""A join's settings, and its state as one value that can be compared and saved."""

import math
from typing import Any, NamedTuple, Self

from streameval._accumulators.aggregator import Aggregator, Codec, Rename
from streameval._accumulators.base import require_accumulator
from streameval._accumulators.binary import BinaryTask
from streameval._accumulators.buffer import Snapshot
from streameval._accumulators.loading import accumulator_of
from streameval._accumulators.multiclass import MulticlassTask
from streameval._core.matcher import JoinedRow, LabelEvent, MatchedId, Prediction, joined
from streameval._inputs.labels import KnownLabels
from streameval._inputs.settings import read_choice, read_count
from streameval._inputs.times import SECOND, read_duration, to_seconds
from streameval._join.arrivals import ArrivalCounts
from streameval._join.events import read_default_label
from streameval._join.matching import Matching, Rules
from streameval._join.saved import decode_matching, encode_matching, part_count
from streameval._saving.fields import (
    Arrays,
    Encoded,
    decode_parts,
    encode_parts,
    require,
    same_encoding,
)
from streameval._wrappers.panes import Panes
from streameval._wrappers.time_window import Window
from streameval._wrappers.wrapper import JOIN, Nesting


class JoinState(NamedTuple):
    matching: Matching
    fed: Snapshot
    unlabelled: Snapshot | None
    arrivals: Snapshot | None  # A join has these counts if it feeds a window or periods.

    @property
    def parts(self) -> tuple[Any, ...]:
        return self[1:]


class Joining(Nesting[JoinState]):
    """A join takes halves of rows and cannot merge, so it has a codec but is no aggregator."""

    name, level, inner_name = "LabelJoin", JOIN, "accumulator"

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.unlabelled: Aggregator[Any] | None = arguments["unlabelled"]
        max_wait, default = round(arguments["max_wait"] * SECOND), arguments["default_label"]
        most = arguments["max_pending"] or math.inf
        self.rules = Rules(max_wait, most, arguments["keep"] == "last", default)
        if default is not None:
            _, known = read_default_label(self.task, default)
            self.first_known = known._replace(least_key=self.first_known.least_key)
        limits = (fed.max_future for fed in (self.inner, self.unlabelled) if fed)
        self.max_future = min((limit for limit in limits if limit is not None), default=None)

    @classmethod
    def checked(
        cls, fed: Any, max_wait: Any, max_pending: Any, unlabelled: Any, default: Any, keep: Any
    ) -> Self:
        inner = cls.inner_of(fed)
        if not inner.task.takes_labels:
            raise TypeError("accumulator takes no labels. Pass a ScoreDistribution as unlabelled=.")
        if max_pending is not None:
            max_pending = read_count("max_pending", max_pending, 1, ", or None")
        if default is not None:
            default, _ = read_default_label(inner.task, default)
        codec = cls(
            {
                "accumulator": inner,
                "max_wait": to_seconds(read_duration("max_wait", max_wait)),
                "max_pending": max_pending,
                "unlabelled": None if unlabelled is None else _unlabelled_of(unlabelled, inner),
                "default_label": default,
                "keep": read_choice("keep", keep, ("first", "last")),
            }
        )
        is_timed = codec.rules.settles_late and isinstance(inner, Window)
        if is_timed and codec.rules.max_wait > inner.longest_lag:
            raise ValueError(
                f"max_wait is {max_wait!r}, and each row counts only then, when the window would "
                "call it late. Give the window a delay as long as max_wait."
            )
        return codec

    def shown_arguments(self) -> dict[str, Any]:
        return self._stated_arguments()

    def arrival_counts(self) -> Any:
        """A window or periods like the join's own, which counts its predictions, or else None."""
        if not isinstance(window := self.inner, Panes):
            return None
        return type(window)(window.arguments | {"template": ArrivalCounts(window.inner)})

    def empty(self) -> JoinState:
        codecs = self.inner, self.unlabelled, self.arrival_counts()
        parts: list[Any] = [own and Snapshot(own, own.empty(), own.first_known) for own in codecs]
        return JoinState(Matching(), *parts)

    def same(self, state: JoinState, other: JoinState) -> bool:
        """It leaves out what older states lack: the counts of arrivals, and matches' outcomes."""
        (fields, parts), (other_fields, other_parts) = (
            encode_matching(side.matching, self.inner, self.rules, with_outcomes=False)
            for side in (state, other)
        )
        pairs = zip(state.parts[:2], other.parts[:2], strict=True)
        return (
            fields == other_fields
            and all(map(same_encoding, parts, other_parts))
            and all(
                own.known == theirs.known and own.codec.same(own.state, theirs.state)
                for own, theirs in pairs
                if own
            )
        )

    def renamed(self, state: JoinState, rename: Rename) -> JoinState:
        accumulator = accumulator_of(state.fed)
        if state.fed.known.least_class is not None:
            accumulator._rename_classes(rename)
        now, counts, *_, elsewhere = state.matching
        renamed = ([_renamed(entry, rename) for entry in side] for side in state.matching.sides)
        matching = Matching._make([now, counts, *renamed, elsewhere])
        return state._replace(matching=matching, fed=accumulator._snapshot())

    def encode(self, state: JoinState, known: KnownLabels) -> Encoded:
        fields, own = encode_matching(state.matching, self.inner, self.rules)
        fed, *more = (part.codec.encode_whole(*part[1:]) for part in state.parts[:2] if part)
        if state.arrivals is not None:
            fields["arrivals"], _ = state.arrivals.codec.encode(*state.arrivals[1:])
        parts, arrays = encode_parts([fed, *own, *more])
        return {**fields, "parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[JoinState, KnownLabels]:
        count = part_count(self.rules)
        parts = decode_parts(fields.get("parts"), arrays, 1 + count + bool(self.unlabelled))
        matching, known = decode_matching(fields, parts[1 : 1 + count], self.inner, self.rules)
        fed, state = _decoded(self.inner, parts[0]), self.empty()
        if state.arrivals is not None and "arrivals" in fields:
            require(isinstance(fields["arrivals"], dict), "its counts of predictions are missing")
            counts, shown = state.arrivals.codec.decode(fields["arrivals"], {})
            self._shared([known, fed.known, shown])
            state = state._replace(arrivals=state.arrivals._replace(state=counts))
        unlabelled = _decoded(self.unlabelled, parts[-1]) if self.unlabelled else None
        state = state._replace(matching=matching, fed=fed, unlabelled=unlabelled)
        return state, self._shared([known, fed.known])


def _renamed(entry: Any, rename: Rename) -> Any:
    """The entry with new names for its classes. Its output is a class, or a pair of them."""
    time, id, key = entry.time, entry.id, entry.key
    twin: Any
    if isinstance(entry, LabelEvent):
        twin = LabelEvent(time, id, rename(entry.y))
    elif isinstance(entry, MatchedId):
        twin = MatchedId(time, id, None if key is None else rename(entry.y), key)
    else:
        is_pair = type(entry.output) in (tuple, list)
        output = tuple(map(rename, entry.output)) if is_pair else rename(entry.output)
        twin = Prediction(time, id, output, entry.weight, key)
        if isinstance(entry, JoinedRow):
            twin = joined(twin, entry.label_time, rename(entry.y))
    twin.place = entry.place
    return twin


def _decoded(codec: Codec[Any], part: Encoded) -> Snapshot:
    return Snapshot(codec, *codec.decode_whole(*part))


def _unlabelled_of(accumulator: Any, fed: Aggregator[Any]) -> Any:
    """The aggregator of `unlabelled`, if it can take the scores and keys that `fed` does."""
    require_accumulator("unlabelled", accumulator)
    codec = accumulator._codec
    if codec.task.takes_labels:
        raise TypeError(
            f"unlabelled is {accumulator!r}: it must be a ScoreDistribution, or a wrapper of one."
        )
    if isinstance(codec.task, MulticlassTask):
        own, theirs = (
            [side.task.settings.get(name) for name in ("classes", "logits")]
            for side in (codec, fed)
        )
        if not isinstance(fed.task, MulticlassTask) or own != theirs:
            raise TypeError(
                f"unlabelled is {accumulator!r}, which does not take the scores of {fed.task!r}. "
                "Give both the same classes and logits."
            )
    elif not isinstance(fed.task, BinaryTask):
        raise TypeError(
            f"unlabelled needs one score a row, which a {fed.task.name} does not get. "
            "For a MulticlassMetrics, give it the same classes."
        )
    if "key" in codec.keywords and "key" not in fed.keywords:
        raise TypeError("unlabelled is Sliced, but accumulator is not. Slice both, or neither.")
    return codec
