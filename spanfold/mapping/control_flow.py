"""Tells a failure from an exception that is raised on purpose, which instrumentors record the same way."""

import re

from spanfold.mapping.emitters import TRAITS
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Reading
from spanfold.mapping.searches import found_nothing
from spanfold.mapping.source import Source

# Python raises the first three when a stream's reader closes it early.
_EXCEPTIONS = ("GeneratorExit", "StopIteration", "StopAsyncIteration", *TRAITS.on_purpose)
# As a type, or at the start of a message, which is all that some emitters send.
_ON_PURPOSE = re.compile(rf"(?:<class ')?(?:[\w.]+\.)?(?:{'|'.join(_EXCEPTIONS)})(?:$|[:('\n])")
_FILE_ACCESS = re.compile(r"fs[ .]|FileSystem\.")
_NO_SUCH_FILE = re.compile(r"ENOENT|FileNotFoundError|NotFound: ")


def is_control_flow(source: Source, reading: Reading) -> bool:
    """For a record that has failed. The last exception decides, since a real one may follow."""
    last = next((event.attributes for event in reversed(source.events) if event.name == "exception"), {})
    told = (last.get("exception.type"), last.get("exception.message"), source.attributes.get("error.type"))
    texts = [text[:300] for text in (*told, source.failure, reading.error) if isinstance(text, str)]
    if any(map(_ON_PURPOSE.match, texts)):
        return True
    if reading.kind is Kind.TOOL:
        errors = (text for text in (reading.error, source.failure) if isinstance(text, str))
        return any(found_nothing(reading.input, error) for error in errors)
    # Code looks for an optional file by reading it. If the file was needed, a step above fails too.
    is_a_probe = reading.kind is Kind.OTHER and not source.is_root and _FILE_ACCESS.match(source.name)
    return bool(is_a_probe) and any(map(_NO_SUCH_FILE.search, texts))
