"""The lines of a JSON file, of which one may be a run that is too large for memory."""

from collections.abc import Callable, Iterator
from typing import IO, Any

from spanfold.importer.platforms import RUN_KEYS
from spanfold.model.posted import STEP_KEYS
from spanfold.otlp.json_text import as_text, without_padding
from spanfold.otlp.long_json import read_object
from spanfold.otlp.long_lines import split_lines
from spanfold.otlp.signals import SIGNALS

_PIECE_CHARS = 2**18
# An object with one of these keys holds many runs, rows or records.
_WRAPPER_KEYS = {"traces", "data", "batches", *(key for signal in SIGNALS for key in signal.json_keys)}

_Parsed = dict[str, Any] | ValueError


def lines_and_runs(file: IO[bytes], needs_text: Callable[[], bool]) -> Iterator[tuple[int, str | _Parsed]]:
    """Each line that is not blank, with its number. Closes the file.

    Unless `needs_text` says so, a long line that is a run comes parsed, with its steps on disk until the next
    line is asked for. One that is a broken object comes as the error.
    """
    with as_text(file) as text:
        pieces = iter(lambda: text.readline(_PIECE_CHARS).encode(errors="surrogateescape"), b"")
        for number, line in enumerate(split_lines(pieces), 1):
            if not isinstance(line, bytes):
                if not needs_text() and (run := _run_in(line)):
                    yield number, run
                    continue
                line.seek(0)
                line = line.read()
            if stripped := without_padding(line.decode(errors="surrogateescape")):
                del line
                yield number, stripped


def _run_in(line: IO[bytes]) -> _Parsed | None:
    try:
        members = read_object(line, STEP_KEYS, unless=_WRAPPER_KEYS)
    except ValueError as error:
        return error
    return members if members and not RUN_KEYS.isdisjoint(members) else None
