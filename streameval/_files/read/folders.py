"""Finds each data file once, and refuses a folder that would give too few rows or too many."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from glob import glob
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from streameval._files.problems import InputError, tell
from streameval._files.read.delimited import HEAD_LINES
from streameval._files.read.names import loosely, stems_of
from streameval._files.read.text import damage_errors, decompressed
from streameval._inputs.column import listed, path_text
from streameval._saving.archive import starts_as_a_state

_PACKED = r"\.(gz|gzip|bz2|xz|zst|zstd)"
# A rotated log's name goes on with a number or a date.
ENDINGS = rf"({_PACKED})?([._-]\d(?-i:[\dTZ:._-])*)?({_PACKED})?$"
# Hive's files have no ending at all.
_DATA_NAME = (
    rf"(?is)(?![a-z]+$)[^.]*({_PACKED})?$|.*\.(csv|tsv|json|jsonl|ndjson|parquet|parq|pq){ENDINGS}"
)
_UNREADABLE = (
    r"(?i)\.(avro|orc|arrows?|feather|ipc|tfrecords?|xls[xmb]?|ods"
    rf"|zip|tar|tgz|7z|rar|lz4|lzo|lzma|lz|snappy|sz|br|deflate|z){ENDINGS}"
)
_PROSE = r"(?i)^readme|\.(md|rst|html?)$"
_STATE_HEAD_BYTES = 64  # A shorter head would pass for a state that is cut off.
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EXPORT = "whose folder also keeps replaced or unfinished rows. Export it as plain Parquet"
_UNSAFE_LAYOUTS = {
    "_delta_log": f"is a Delta table, {_EXPORT}.",
    ".hoodie": f"is a Hudi table, {_EXPORT}.",
    "metadata/v[0-9]*.metadata.json*": f"is an Iceberg table, {_EXPORT}.",
    "metadata/[0-9]*-*.metadata.json*": f"is an Iceberg table, {_EXPORT}.",
    "_spark_metadata": f"is the output of a Spark stream, {_EXPORT} with Spark.",
    "_temporary": "holds _temporary, so the job that writes there is unfinished or has failed. "
    "Wait for it or run it again. If its output is whole, remove _temporary.",
}


class DataFile(NamedTuple):
    path: str
    partitions: Mapping[str, str] = {}  # Folders such as `day=2026-03-05` give it these columns.


def data_files(paths: Sequence[str], names: Sequence[str] = ()) -> list[DataFile]:
    """Each file that is named or in a folder. `names` are the wanted columns, the label first."""
    inside = {path: _files_inside(path) for path in paths if path != "-" and os.path.isdir(path)}
    found: dict[object, DataFile] = {}
    for path in paths:
        for file in inside[path][0] if path in inside else [DataFile(path)]:
            key = _identity(file.path)
            found[key] = max(found[key], file, key=_preference) if key in found else file
    # Naming one file of a Delta table or the like is allowed. Several come from a shell's pattern,
    # and would bring in the table's replaced rows.
    named = {file.path for file in found.values()}.intersection(paths) - {"-"}
    above = Counter(folder for path in named for folder in _folders_down_to(os.path.dirname(path)))
    for folder in sorted(folder for folder, count in above.items() if count > 1):
        _refuse_layouts(folder)
    for path, (files, others) in inside.items():
        _pass_over(path, [file for file in others if _identity(file.path) not in found], names)
        if not files:
            raise InputError(
                f"{path_text(path)} has no CSV, TSV, JSON or Parquet file. Name the files."
            )
    return list(found.values())


def _identity(path: str) -> object:
    if path == "-":
        return path
    status = os.stat(path)
    # Some network drives give every file the number 0.
    return status.st_dev, status.st_ino or os.path.realpath(path)


def _preference(file: DataFile) -> tuple[int, bool]:
    """Ranks the paths to one file. One through a link such as `latest` or `day=latest` is low."""
    real = _partitions(os.path.dirname(os.path.realpath(file.path)))
    return len(file.partitions), file.partitions.items() <= real.items()


def _partitions(folder: str) -> dict[str, str]:
    parts = (unquote(part).partition("=") for part in Path(folder).parts if "=" in part)
    return {loosely(key): value.replace(_NO_PARTITION, "") for key, _, value in parts}


def _folders_down_to(folder: str) -> list[Path]:
    real = Path(os.path.realpath(folder))
    return [*reversed(real.parents), real]


def _refuse_layouts(folder: Path) -> None:
    for sign, message in _UNSAFE_LAYOUTS.items():
        if glob(sign, root_dir=folder):
            raise InputError(f"{path_text(str(folder))} {message}")


def _walk(folder: str, above: Sequence[Path] = ()) -> Iterator[DataFile]:
    """Every visible file at any depth. It follows links, but for those that lead back up."""
    upwards = _folders_down_to(folder)
    if upwards[-1] in above:
        return
    new = [each for each in upwards if each not in above]
    for each in new:
        _refuse_layouts(each)
    partitions, folders = _partitions(folder), []
    for name in sorted(os.listdir(folder)):
        if not os.path.isdir(path := os.path.join(folder, name)):
            if name[0] not in "._":
                yield DataFile(path, partitions)
        elif name[0] not in "._" or "=" in name:
            folders.append(path)
    for path in folders:
        yield from _walk(path, [*above, *new])


def _files_inside(folder: str) -> tuple[list[DataFile], list[DataFile]]:
    """The data files that are not empty, and the other files."""
    files, others = [], []
    for file in _walk(folder):
        name = os.path.basename(file.path)
        if not re.match(_DATA_NAME, name) or ("." not in name and _is_state(file.path)):
            if os.path.isfile(file.path):
                others.append(file)
        # An empty log that was rotated is a few bytes long once it is compressed.
        elif (size := os.path.getsize(file.path)) > 200 or (size and _head(file.path) != b""):
            files.append(file)
    _refuse_packed_copies(files)
    return files, others


def _refuse_packed_copies(files: Sequence[DataFile]) -> None:
    """A file beside its compressed copy, as `gzip --keep` leaves them, would count twice."""
    by_plain_name: dict[str, str] = {}
    for file in files:
        twin = by_plain_name.setdefault(re.sub(rf"(?i){_PACKED}$", "", file.path), file.path)
        if _identity(twin) != _identity(file.path):
            raise InputError(
                f"{path_text(twin)} and {path_text(file.path)} seem to be one file, whose rows "
                "would count twice. Remove one, or name the files to read."
            )


def _pass_over(folder: str, others: Sequence[DataFile], names: Sequence[str]) -> None:
    """Tells which files are not named as data, and refuses any that may hold rows all the same."""

    def told(files: Sequence[DataFile]) -> str:
        return listed([Path(file.path).relative_to(folder).as_posix() for file in files])

    rest = [file for file in others if not _is_state(file.path)]
    hide = "If not, move them out, or start their names with _."
    if unreadable := [file for file in rest if re.search(_UNREADABLE, os.path.basename(file.path))]:
        raise InputError(
            f"{path_text(folder)} has files in a format that cannot be read: {told(unreadable)}. "
            f"If their rows count, unpack them or save them as CSV or Parquet. {hide}"
        )
    if misnamed := [file for file in rest if _may_have_rows(file, names)]:
        raise InputError(
            f"{path_text(folder)} has files that seem to hold rows, but are not named as data: "
            f"{told(misnamed)}. If their rows count, name them in the command too, or end "
            f"their names in .csv, .jsonl or .parquet. {hide}"
        )
    if others:
        tell(f"Passed over in {path_text(folder)}, as no data files: {told(others)}.")


def _head(path: str) -> bytes | None:
    """The start of the decompressed content, or None if it is damaged."""
    with open(path, "rb") as file:
        try:
            with decompressed(file) as stream:
                return bytes(stream.read(1 << 16))
        except damage_errors():
            return None


def _is_state(path: str) -> bool:
    head = (_head(path) if os.path.isfile(path) else None) or b""
    return len(head) >= _STATE_HEAD_BYTES and starts_as_a_state(head)


def _may_have_rows(file: DataFile, names: Sequence[str]) -> bool:
    """Whether it is Parquet, or its header or JSON keys have the first two wanted columns."""
    if re.search(_PROSE, os.path.basename(file.path)):
        return False
    if (head := _head(file.path)) is None or head.startswith(b"PAR1"):
        return True
    # Without its zero bytes, UTF-16 shows its names too.
    text = head.decode("utf-8-sig", "ignore").replace("\0", "").strip()
    # A log may start with lines of another kind, and a table with a title.
    records = "".join(re.findall(r'(?m)^[ \t]*[\[{"].*', text))
    lines = text.replace('"', "").splitlines()
    headers = [
        re.findall(r'"([^"]*)"\s*:', records),
        *(line.split() for line in lines[:1]),
        *(re.split(r"[,;\t|]", line) for line in lines[:HEAD_LINES]),
    ]
    needed = [
        set(map(loosely, stems_of(n))) for n in names[:2] if loosely(n) not in file.partitions
    ]
    return bool(needed) and any(all(own & set(map(loosely, h)) for own in needed) for h in headers)
