"""Pipecat. One trace is a whole conversation, and a call's messages are in bare attributes."""

from typing import Any

from spanfold.mapping import attribute_names as names
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("conversation.id")
    if reading.kind is Kind.CHAT:
        reading.input = reading.input or reading.decode(get("input"))
        reading.output = reading.output or get("output")


def parameters(source: Source) -> dict[str, Any]:
    """Takes back the settings that were not set."""
    unset = (key for key, value in source.attributes.items() if value == "NOT_GIVEN")
    return {
        key.removeprefix(names.REQUEST_PREFIX): None for key in unset if key.startswith(names.REQUEST_PREFIX)
    }


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("pipecat",), parameters=parameters)
