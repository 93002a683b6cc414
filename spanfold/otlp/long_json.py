"""Reads a JSON object that is too large for memory, leaving its long arrays on disk.

The standard decoder finds where each value ends, and `parse_line` reads it. So numbers, NaN and halves of
surrogate pairs come out as they do from a short line, which is not so with streaming parsers such as yajl.
"""

import json
import re
from collections.abc import Container, Iterator
from io import SEEK_END
from typing import IO, Any

from spanfold.otlp.json_text import parse_line

_WINDOW_BYTES = 4 * 2**20
# This near the window's end, a number, a word or an escape may have been cut in two.
_EDGE_BYTES = 16
_DECODER = json.JSONDecoder()
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
# Byte order marks and the end-of-file mark of DOS, as `json_lines` allows them.
_PADDING = "\xef\xbb\xbf\x1a"


class ArrayOnDisk:
    """Can be gone through many times, while its file is open. Raises ValueError for a bad item."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.places: list[range] = []

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[Any]:
        return (_parse(self.text_at(place)) for place in self.places)

    def text_at(self, place: range) -> bytes:
        return _read(self._file, place)

    def extend(self, array: bytes) -> None:
        """Writes a JSON array at the file's end, and adds its items."""
        start = self._file.seek(0, SEEK_END)
        self._file.write(array)
        self.places += _Scanner(self._file, start).items()


def read_object(
    file: IO[bytes], arrays: Container[str], unless: Container[str] = ()
) -> dict[str, Any] | None:
    """The arrays under the keys `arrays` stay on disk. Raises ValueError with a message for the user.

    None if the file does not begin with an object, or if that has one of the keys `unless`.
    """
    scanner, members = _Scanner(file), dict[str, Any]()
    if not scanner.begins_an_object():
        return None
    for _ in scanner.inside("{", "}"):
        if scanner.peek() != '"':
            raise scanner.fault("expected a key")
        if (key := _parse(_read(file, scanner.value()))) in unless:
            return None
        scanner.take(":")
        if key in arrays and scanner.peek() == "[":
            members[key] = array = ArrayOnDisk(file)
            array.places += scanner.items()
        else:
            members[key] = _parse(_read(file, scanner.value()))
    while following := scanner.peek():
        if following not in _PADDING:
            raise scanner.fault("trailing characters")
        scanner.take(following)
    return members


class _Scanner:
    """Its window on the file is decoded as Latin-1, so that places in it count bytes."""

    def __init__(self, file: IO[bytes], start: int = 0) -> None:
        self._file = file
        self._start, self._at = start, 0
        self._move_window(_WINDOW_BYTES)

    def begins_an_object(self) -> bool:
        self._at = len(self._window) - len(self._window.lstrip(_PADDING))
        return self._window.startswith("{", self._at)

    def peek(self) -> str:
        """The next character that is not a space. Empty at the end of the file."""
        while not (found := _NOT_SPACE.search(self._window, self._at)):
            self._at = len(self._window)
            if self._is_last:
                return ""
            self._move_window(_WINDOW_BYTES)
        self._at = found.start()
        return found[0]

    def take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.fault(f"expected `{mark}`" if self.peek() else "it stops early")
        self._at += 1

    def inside(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each item of an array or an object, for the caller to pass over it."""
        self.take(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self.take(",")
                yield
        self.take(closing)

    def items(self) -> list[range]:
        """Passes over an array, and gives the places of its items."""
        return [self.value() for _ in self.inside("[", "]")]

    def value(self) -> range:
        """Passes over the next value, and gives its place in the file."""
        self.peek()
        while True:
            edge = len(self._window) - _EDGE_BYTES
            try:
                end = _DECODER.raw_decode(self._window, self._at)[1]
            except json.JSONDecodeError as error:
                if self._is_last or (error.pos < edge and not error.msg.startswith("Unterminated string")):
                    self._at = error.pos
                    raise self.fault(error.msg.lower().removesuffix(" at")) from None
            except (RecursionError, ValueError):
                raise self.fault("nesting too deep or a number too long, in the value") from None
            else:
                if self._is_last or end < edge:
                    place = range(self._start + self._at, self._start + end)
                    self._at = end
                    return place
            self._move_window(_WINDOW_BYTES + 2 * (len(self._window) - self._at))

    def fault(self, reason: str) -> ValueError:
        return ValueError(f"not valid JSON: {reason} at byte {self._start + self._at + 1}")

    def _move_window(self, size: int) -> None:
        self._start, self._at = self._start + self._at, 0
        self._window = _read(self._file, range(self._start, self._start + size)).decode("latin-1")
        self._is_last = len(self._window) < size


def _read(file: IO[bytes], place: range) -> bytes:
    file.seek(place.start)
    return file.read(len(place))


def _parse(text: bytes) -> Any:
    if isinstance(value := parse_line(text.decode(errors="surrogateescape")), ValueError):
        raise value
    return value
