"""The envelope of every saved state: an uncompressed `.npz` archive, sealed by a checksum."""

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from streameval._inputs.column import shown
from streameval._saving.fields import Arrays, Encoded, impossible, newer, require

FORMAT_VERSION = 1
# The header's name and the seal never change, so that any release can tell a newer file from a
# damaged one. The seal is the archive's comment: a CRC-32 of all before it, then `_SEAL_END`.
_HEADER_NAME = "streameval.json"
_SEAL_END = b" streameval crc32"
_SEAL_SIZE = 8 + len(_SEAL_END)
# SQLite keeps this number at byte 68 of a join's store.
STORE_ID = int.from_bytes(b"strv")
JOURNAL_START = b"streameval journal\n"
TRUNCATED = "the saved state is truncated: its end is missing. Copy it again."
_NUMBER_TYPES = frozenset({"<f4", "<f8", "|u1", "<u2", "<u4", "<u8"})


class Record(NamedTuple):
    """One saved accumulator. `read_record` checks its types, and leaves its content to `decode`."""

    kind: str
    settings: dict[str, Any]
    fields: dict[str, Any]
    arrays: Arrays
    shelf: Sequence[Encoded] = ()  # In a journal, the state refers to its panes in this list.


def pack_record(record: Record) -> bytes:
    """Equal records give equal bytes: nothing of the time or the platform goes in."""
    header = {
        "format": FORMAT_VERSION,
        "kind": record.kind,
        "settings": record.settings,
        "fields": record.fields,
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(_member(_HEADER_NAME), json.dumps(header, allow_nan=False))
        for name, array in record.arrays.items():
            with archive.open(_member(f"{name}.npy", array.nbytes), "w") as stream:
                little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
                npy.write_array(stream, little_endian, version=(1, 0), allow_pickle=False)
        archive.comment = bytes(_SEAL_SIZE)
    with buffer.getbuffer() as data:
        data[-_SEAL_SIZE:] = _seal(data)
    return buffer.getvalue()


def read_record(file: BinaryIO) -> Record:
    """Looks at both ends first, so that a large foreign file is refused unread."""
    _require_whole(file)
    file.seek(0)
    data = file.read()
    if not data.endswith(_seal(memoryview(data))):
        raise ValueError(
            "the saved state was altered: its checksum does not match. Restore it from a copy."
        )
    try:
        members = _unzip(data)
        header = json.loads(members.pop(_HEADER_NAME))
        version = header["format"]
    except (ValueError, KeyError, TypeError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
        raise impossible(f"its archive or header cannot be read ({shown(error)})") from error
    require(type(version) is int and version >= 1, f"its format version is {shown(version)}")
    if version > FORMAT_VERSION:
        raise newer(f"its format is {version}, and this one reads up to {FORMAT_VERSION}")
    for key, kind in (("kind", str), ("settings", dict), ("fields", dict)):
        require(isinstance(header.get(key), kind), f"its header has no valid {key!r}")
    arrays = {name.removesuffix(".npy"): _parse_array(name, raw) for name, raw in members.items()}
    return Record(header["kind"], header["settings"], header["fields"], arrays)


def starts_as_a_state(head: bytes) -> bool:
    """Whether a file that starts with these bytes, however few, can be a state or a journal."""
    name = _HEADER_NAME.encode()  # A ZIP file has its first member's name from byte 30 on.
    is_archive = b"PK\3\4".startswith(head[:4]) and name.startswith(head[30 : 30 + len(name)])
    return is_archive or JOURNAL_START.startswith(head[: len(JOURNAL_START)])


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether the path names the SQLite file of a `LabelJoin`."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(72)[68:] == STORE_ID.to_bytes(4)


def write_atomically(path: str | os.PathLike[str], *data: bytes) -> None:
    """Writes a file beside the target, flushes it to disk and renames it over the target."""
    target = Path(os.path.realpath(path))  # A symbolic link is kept, and its file replaced.
    if target.exists() and not target.is_file():
        raise ValueError(
            f"path is {os.fspath(path)!r}, which is not a regular file. "
            "Name a file, or write to_bytes() yourself."
        )
    if is_store(target):
        raise ValueError(
            f"path is {os.fspath(path)!r}, the store of a join, whose events would be lost. "
            "Name another file, or call that join's checkpoint()."
        )
    draft = target.with_name(f".streameval-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.writelines(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:  # The caller knows nothing of the draft's name.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()


def _sync_folder(folder: Path) -> None:
    """A rename survives a power cut only once its folder is on the disk too.

    Windows and some file systems cannot do this. The new file is in place all the same.
    """
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _member(name: str, size: int = 0) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.create_system = 3  # This says Unix, so that the bytes are the same on any system.
    info.file_size = size  # This lets `zipfile` switch to ZIP64 when it has to.
    return info


def _seal(data: memoryview) -> bytes:
    return b"%08x" % zlib.crc32(data[:-_SEAL_SIZE]) + _SEAL_END


def _require_whole(file: BinaryIO) -> None:
    """Refuses foreign and truncated data, which the checksum would only call altered."""
    head = file.read(64)
    file.seek(max(0, file.seek(0, io.SEEK_END) - (1 << 16)))
    tail = file.read()
    if tail.endswith(_SEAL_END):
        return
    if not starts_as_a_state(head):
        raise ValueError(
            "the data is foreign: it is not a saved streameval state. "
            "Pass what to_bytes() or save() wrote."
        )
    # The archive's last record is 22 bytes long and ends with the length of its comment.
    _, found, end = tail.rpartition(b"PK\5\6")
    if not found or len(end) < 18 + int.from_bytes(end[16:18], "little"):
        raise ValueError(TRUNCATED)


def _unzip(data: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("a member is compressed")
        if sum(max(member.file_size, member.compress_size) for member in members) > len(data):
            raise ValueError("it claims a size that it does not hold")
        return {member.filename: archive.read(member) for member in members}


def _parse_array(name: str, raw: bytes) -> NDArray[Any]:
    """`np.load` is not used, since it would allocate whatever size the header claims."""
    stream = io.BytesIO(raw)
    try:
        npy.read_magic(stream)
        shape, _, dtype = npy.read_array_header_1_0(stream)
    except Exception as error:  # NumPy lets any error of Python's own parser through.
        raise impossible(f"{shown(name)} is not an array") from error
    require(dtype.str in _NUMBER_TYPES and len(shape) == 1, f"{shown(name)} is no list of numbers")
    is_complete = shape[0] * dtype.itemsize == len(raw) - stream.tell()
    require(is_complete, f"{shown(name)} claims a size that it does not hold")
    return np.frombuffer(raw, dtype, offset=stream.tell())
