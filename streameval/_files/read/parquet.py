"""Reads Parquet, with its pages' checksums checked."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streameval._files.problems import BadRow, InputError
from streameval._files.read.cells import CellBatch, as_text, batch_rows, twin_problems
from streameval._files.read.names import Wanted, all_places_of
from streameval._files.read.nested import picked_column

# The conversion reads these as they are, and any other type as text.
_KEPT_TYPES = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_temporal,
    pa.types.is_nested,
)
# A cell that is a list counts as this many, since its length is known only once it is read.
_CELLS_PER_LIST = 64


def read_parquet(stream: BinaryIO, name: str, wanted: Wanted) -> tuple[Iterator[CellBatch], int]:
    """The file's batches, and its number of rows."""
    file = parquet.ParquetFile(
        stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
    )
    schema = file.schema_arrow
    try:
        places = all_places_of(wanted, schema.names)
    except BadRow as fault:
        raise InputError(f"{name}{fault}") from None
    names = list(dict.fromkeys(schema.names[at] for own in places.values() for at in own.columns))
    types = (schema.types[own.at] for own in places.values())
    cells = sum(_CELLS_PER_LIST if pa.types.is_nested(kind) else 1 for kind in types)

    def batches() -> Iterator[CellBatch]:
        row = 1
        try:
            for batch in file.iter_batches(batch_rows(cells), columns=names, use_threads=False):
                rows, columns, problems = np.arange(row, row + len(batch)), {}, []
                for name, place in places.items():
                    spellings = {schema.names[at] for at in place.columns}
                    found = zip(batch.schema.names, batch.columns, strict=True)
                    named = [column for spelling, column in found if spelling in spellings]
                    twins = [_plain(picked_column(column, place.path)) for column in named]
                    columns[name] = twins[0]
                    problems += twin_problems(name, twins, rows)
                yield CellBatch(columns, rows, problems)
                row += len(batch)
        except OSError as error:  # Arrow raises this for a damaged page too.
            raise pa.ArrowInvalid(str(error).splitlines()[0]) from error

    return batches(), file.metadata.num_rows


def _plain(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column if any(is_kind(column.type) for is_kind in _KEPT_TYPES) else as_text(column)
