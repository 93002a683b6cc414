"""The files of the write-ahead log: entries with a length and a digest, synced as they are written."""

import fcntl
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64, xxh3_64_intdigest

DAMAGED = "damaged-log"
"""The folder, beside the log's, in which a damaged file is kept."""
# An entry's length and digest.
_HEADER = struct.Struct("<QQ")
# How an entry begins in MessagePack: its first table, by name.
_ENTRY_START = re.compile(rb"\x93[\x91-\x93][\x93\x94](?:\xa6chunks|\xa5texts|\xa7records)")
# What a file system gives for a sector that a power cut kept from being written.
_UNWRITTEN = bytes(512)


def append(file: int, data: bytes) -> None:
    left = memoryview(_HEADER.pack(len(data), xxh3_64_intdigest(data)) + data)
    while left:
        left = left[os.write(file, left) :]
    _sync(file)


def entries(path: Path) -> Iterator[bytes | None]:
    """None stands for damage. A last entry that was cut short is none: it was never acknowledged."""
    content, end = path.read_bytes(), 0
    while (start := end + _HEADER.size) <= len(content):
        size, digest = _HEADER.unpack_from(content, end)
        if xxh3_64_intdigest(data := content[start : (end := start + size)]) == digest and len(data) == size:
            yield data
        elif true_end := _end_by_its_digest(content, start, digest):
            yield None
            yield content[start : (end := true_end)]
        elif _ENTRY_START.match(content, min(end, len(content)) + _HEADER.size):
            yield None
        else:
            # Nothing after this is taken for an entry, since a span's own text may look like one.
            is_cut_short = end > len(content) or _UNWRITTEN in content[start:] or not any(content[start:])
            if not is_cut_short or _has_a_whole_entry(content, start):
                yield None
            return


def set_aside(path: Path) -> None:
    """Keeps the file under a second name, so that the log can go on with what it could read."""
    (folder := path.parent.with_name(DAMAGED)).mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError):
        (folder / f"{path.stat().st_mtime_ns}-{path.name}").hardlink_to(path)
    sync_folder(folder)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    finally:
        os.close(descriptor)


def _sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache. Some file systems refuse the stronger call."""
    with suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined,unused-ignore]
        return
    os.fsync(descriptor)


def _headers_after(content: bytes, start: int) -> list[int]:
    """Where later entries may begin."""
    return [
        found.start() - _HEADER.size for found in _ENTRY_START.finditer(content, start + _HEADER.size + 1)
    ]


def _end_by_its_digest(content: bytes, start: int, digest: int) -> int | None:
    """Finds where to read on after an entry whose length is damaged."""
    hashed = xxh3_64()
    for end in [*_headers_after(content, start), len(content)]:
        hashed.update(content[start:end])
        if hashed.intdigest() == digest:
            return end
        start = end
    return None


def _has_a_whole_entry(content: bytes, start: int) -> bool:
    for place in _headers_after(content, start):
        size, digest = _HEADER.unpack_from(content, place)
        if xxh3_64_intdigest(memoryview(content)[place + _HEADER.size :][:size]) == digest:
            return True
    return False
