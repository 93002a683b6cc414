"""Knows a shell command that searched and found nothing. It exits with 1, and has not failed."""

import re
import shlex
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from more_itertools import split_at

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_dict, first_of

_SEARCHES = ("grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack")
_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:?) (-?\d+)", re.IGNORECASE | re.MULTILINE)
_MAX_CHARS = 10_000


def found_nothing(arguments: Any, error: str) -> bool:
    if not (code := _EXIT_CODE.search(error[:_MAX_CHARS])) or code[1] != "1":
        return False
    command = first_of(as_dict(decode_json(arguments)), "command", "cmd")
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        command = command[-1] if command[1:-1] in (["-c"], ["-lc"]) else shlex.join(command)
    with suppress(ValueError):
        return isinstance(command, str) and len(command) < _MAX_CHARS and _ends_in_a_search(command)
    return False


def _ends_in_a_search(command: str) -> bool:
    """A pipeline has the status of its last program. After `&&`, the status may be an earlier program's."""
    reader = shlex.shlex(command.strip(), posix=True, punctuation_chars=True)
    reader.whitespace_split = True
    *_, last_list = split_at(reader, lambda word: word == ";")
    *earlier, pipeline = split_at(last_list, lambda word: word in ("&&", "||"))
    *_, words = split_at(pipeline, lambda word: word == "|")
    words = words[1:] if words[:1] == ["git"] else words
    is_a_search = bool(words) and PurePosixPath(words[0]).name in _SEARCHES
    return is_a_search and "\n" not in command.strip() and all(each[:1] == ["cd"] for each in earlier)
