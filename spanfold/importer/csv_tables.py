"""The rows of CSV, as a platform wrote it or as a spreadsheet saved it again."""

import csv
import json
import re
from collections import deque
from collections.abc import Iterator
from io import BufferedReader, TextIOWrapper
from itertools import islice
from typing import NamedTuple

from spanfold.importer.columns import Cells, exported_names
from spanfold.importer.items import Bad, Row, guarded

# One cell may hold a whole conversation.
csv.field_size_limit(2**31 - 1)

_DELIMITERS = ",;\t"
# The header may come after a title, or after the line that tells Excel the delimiter.
_LINES_BEFORE_A_HEADER = 20


class Layout(NamedTuple):
    lines_before: int
    delimiter: str
    has_spaces: bool
    """A space follows each delimiter, and is no part of the cell."""


def csv_layout(head: bytes) -> Layout | Bad | None:
    """Takes a file's first bytes. None unless it is a table, and Bad if that has no header that we know."""
    lines = re.split(r"\r\n?|\n", head.decode(json.detect_encoding(head), "replace"))
    for number, line in enumerate(lines[:_LINES_BEFORE_A_HEADER]):
        if _is_json(line):
            return None
        for delimiter in _DELIMITERS:
            if exported_names(_names(line, delimiter)):
                return Layout(number, delimiter, has_spaces=f"{delimiter} " in line)
    names = max((_names(lines[0], delimiter) for delimiter in _DELIMITERS), key=len)
    if len(names) < 2 or not "".join(names).isprintable() or not any(lines[1:]) or any(map(_is_json, lines)):
        return None
    shown = ", ".join(name[:40] for name in names[:8]) + (", …" if names[8:] else "")
    return Bad("", f"a table without all the columns that Langfuse or Phoenix exports: it has {shown}")


def _is_json(line: str) -> bool:
    return line.lstrip().startswith(("{", "["))


def _names(line: str, delimiter: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def csv_rows(file: BufferedReader, layout: Layout) -> Iterator[Row | Bad]:
    """Closes the file."""
    with TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape") as text:
        numbered = islice(enumerate(text, 1), layout.lines_before, None)
        stated = _names(next(numbered)[1], layout.delimiter)
        header = exported_names(stated) or stated
        cells = Cells(header)
        for item in _split(_Lines(numbered), layout, header):
            yield from guarded(item.place, cells.as_exported(item)) if isinstance(item, Row) else [item]


def _split(lines: "_Lines", layout: Layout, header: list[str]) -> Iterator[Row | Bad]:
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=layout.has_spaces, strict=True)
    reported_until = 0
    while True:
        lines.taken.clear()
        try:
            if (cells := next(reader, None)) is None:
                return
            if not any(map(str.strip, cells)):
                continue
            if len(cells) != len(header):
                raise csv.Error(f"it has {len(cells)} cells, and the header has {len(header)}")
            yield Row(f"line {lines.taken[0][0]}", dict(zip(header, cells, strict=True)))
        except csv.Error as error:
            if (number := lines.taken[0][0]) > reported_until:
                yield Bad(f"line {number}", f"not valid CSV: {error}")
                reported_until = lines.taken[-1][0] - 1
            # A quote that was left open has swallowed the lines after it, which may be good rows.
            lines.again.extendleft(reversed(lines.taken[1:]))


class _Lines:
    def __init__(self, numbered: Iterator[tuple[int, str]]) -> None:
        self._numbered = numbered
        self.taken: list[tuple[int, str]] = []
        self.again: deque[tuple[int, str]] = deque()

    def __iter__(self) -> "_Lines":
        return self

    def __next__(self) -> str:
        self.taken.append(self.again.popleft() if self.again else next(self._numbered))
        return self.taken[-1][1]
