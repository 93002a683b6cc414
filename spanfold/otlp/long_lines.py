"""Splits a stream into lines, and keeps those that are too long for memory in a temporary file."""

from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO

LINE_BYTES = 8 * 2**20


def split_lines(pieces: Iterable[bytes]) -> Iterator[bytes | IO[bytes]]:
    """At line feeds only, which are left out. A long line's file lasts until the next line is asked for."""
    parts = _parts(pieces)
    held: list[bytes] = []
    size = 0
    for part, ends_a_line in parts:
        held.append(part)
        if (size := size + len(part)) > LINE_BYTES:
            with TemporaryFile() as file:
                file.writelines(held)
                held, size = [], 0
                while not ends_a_line:
                    part, ends_a_line = next(parts)
                    file.write(part)
                file.seek(0)
                yield file
        elif ends_a_line:
            line, held, size = b"".join(held), [], 0
            yield line


def _parts(pieces: Iterable[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Each with whether its line ends there."""
    is_open = False
    for piece in filter(None, pieces):
        *ends, rest = piece.split(b"\n")
        yield from ((end, True) for end in ends)
        if is_open := bool(rest):
            yield rest, False
    if is_open:
        yield b"", True
