"""What evaluating a data frame involves on any engine."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, Generic, TypeAlias, TypeVar

from streameval._accumulators.base import Accumulator, require_mergeable
from streameval._inputs.column import shown
from streameval._wrappers.wrapper import WrapperAccumulator

Filled = TypeVar("Filled", bound=Accumulator[Any])
# An argument comes from one column, one for each class, or one for each part of a key.
ColumnNames: TypeAlias = Hashable | Sequence[Hashable] | dict[str, Hashable]


class Evaluation(Generic[Filled]):
    """Which columns feed which arguments of `update`. The constructor checks all that it can."""

    def __init__(
        self,
        template: Filled,
        available: Sequence[Hashable],
        y: ColumnNames | None,
        score: ColumnNames,
        keywords: Mapping[str, ColumnNames | None],
    ) -> None:
        require_mergeable("template", template)
        self.template = template.empty()
        self._sources: dict[str, Any] = {
            argument: list(source) if isinstance(source, list | tuple) else source
            for argument, source in {"y": y, "score": score, **keywords}.items()
            if source is not None or argument == "score"
        }
        self._require_suitable_arguments(y)
        names = {
            argument: _checked_names(argument, source, available)
            for argument, source in self._sources.items()
        }
        self.columns: list[Any] = list(dict.fromkeys(chain.from_iterable(names.values())))
        outputs = ("score", "baseline") if template._codec.task.shapes.output_is_label else ()
        # Labels and keys must not be rounded, as a score or a weight may be.
        self.exact_columns = {
            name for argument in ("y", "key", "group", *outputs) for name in names.get(argument, ())
        }

    def _require_suitable_arguments(self, y: object) -> None:
        template: Any = self.template
        if (y is None) == template._codec.task.takes_labels:
            remedy = "name the column of labels" if y is None else "this template takes no labels"
            raise TypeError(f"y is {shown(y)}: {remedy}.")
        try:
            _call_update(inspect.signature(template.update).bind, self._sources)
        except TypeError as error:
            remedy = "Name its column." if "missing" in str(error) else "Leave it out."
            raise TypeError(f"{type(template).__name__}.update {error}. {remedy}") from error
        if isinstance(template, WrapperAccumulator):
            given = self._sources.keys() - {"y", "score", "sample_weight"}
            template._codec.require_keywords(given)
            if "time" in template._codec.keywords and "time" not in given:
                raise TypeError("time= is missing: name the column with the rows' times.")

    def fill(
        self, batches: Iterable[Any], select: Callable[[Any, Any], Any], partition: int
    ) -> Filled:
        """A new accumulator with one partition's rows. `select` gets a batch's named columns."""
        accumulator, start = self.template.empty(), 0
        for batch in batches:
            arguments = {
                name: {key: select(batch, column) for key, column in source.items()}
                if type(source) is dict
                else select(batch, source)
                for name, source in self._sources.items()
            }
            try:
                _call_update(accumulator.update, arguments)  # type: ignore[attr-defined]
            except (TypeError, ValueError) as error:
                kind = ValueError if isinstance(error, ValueError) else TypeError
                place = f"in partition {partition}, counting from its row {start}"
                raise kind(f"{place}: {error}") from error
            start += len(batch)
        return accumulator


def _checked_names(argument: str, source: Any, available: Sequence[Hashable]) -> list[Any]:
    """The names of an argument's columns, each of which the frame must have exactly once."""
    listed = list(source.values()) if argument == "key" and type(source) is dict else source
    names = listed if isinstance(listed, list) and listed else [source]
    for name in names:
        if not isinstance(name, str | int):
            raise TypeError(f"{argument} is {shown(source)}: it must name columns.")
        if (count := available.count(name)) != 1:
            raise ValueError(
                f"{argument} names {shown(name)}, but the frame has {count} "
                f"columns of that name. Its columns are {shown(list(available))}."
            )
    return names


def _call_update(update: Callable[..., object], arguments: dict[str, Any]) -> None:
    """Passes `y` and `score` by position, since `ConfusionMatrix` calls its second `pred`."""
    keywords = dict(arguments)
    by_position = [keywords.pop(name) for name in ("y", "score") if name in arguments]
    update(*by_position, **keywords)
