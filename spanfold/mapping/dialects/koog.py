"""JetBrains' Koog, which follows the conventions but writes a placeholder for content that it leaves out."""

from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits

_HIDDEN = ("HIDDEN:non-empty", "HIDDEN:empty")


def read(_: Source, reading: Reading) -> None:
    reading.system, reading.input, reading.output = (
        None if value in _HIDDEN else value for value in (reading.system, reading.input, reading.output)
    )
    if isinstance(reading.input, list):
        # It writes each turn of the user's as a tool message and a user message, and one of them is empty.
        reading.input = [message for message in reading.input if dig(message, "parts") != []]


_TRAITS = Traits(namespaces=("koog",))
DIALECT = Dialect(read, markers=("koog.event.id",), traits=_TRAITS)
