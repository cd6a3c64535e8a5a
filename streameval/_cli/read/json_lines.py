"""Reads one line of JSON Lines as cells of text, so that they follow the rules of a table's."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from streameval._cli.problems import BadRow
from streameval._cli.read.names import all_positions_of, positions_of
from streameval._inputs.column import shown

# Objects come as tuples of pairs, so that a repeated key shows.
_decode = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str
).decode
_WORDS = {True: "true", False: "false"}


def pairs_of(line: str) -> tuple[tuple[str, object], ...]:
    try:
        pairs = _decode(line.lstrip("\ufeff"))
    except (ValueError, RecursionError):
        pairs = None
    if type(pairs) is not tuple:
        raise BadRow(
            f"{shown(line.strip())} is no JSON object. Put one whole object on each line, or copy "
            "the file again if it is cut off."
        )
    return pairs


class JsonRecords:
    def __init__(self, wanted: Sequence[str], need_all: bool) -> None:
        find = partial(all_positions_of if need_all else positions_of, wanted)
        self.positions: Callable[[tuple[str, ...]], dict[str, int]] = lru_cache(64)(find)

    def cells(self, line: str) -> dict[str, str]:
        """Those that are there and not null."""
        pairs, cells = pairs_of(line), {}
        for name, at in self.positions(tuple([key for key, _ in pairs])).items():
            value = pairs[at][1]
            if isinstance(value, str):
                cells[name] = value
            elif isinstance(value, bool):
                cells[name] = _WORDS[value]
            elif value is not None:
                raise BadRow("it holds a list or an object. Give each value its own key.", name)
        return cells
