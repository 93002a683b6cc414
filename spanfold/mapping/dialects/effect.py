"""Effect's AI packages. They have no span for a tool, and name it on the call that asked for it."""

from spanfold.mapping.attribute_names import TOOL_CALL_ID, TOOL_NAME
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    if reading.kind is Kind.CHAT and not reading.output and (name := get(TOOL_NAME)):
        reading.output = [{"role": "assistant", "tool_calls": [{"id": get(TOOL_CALL_ID), "name": name}]}]


DIALECT = Dialect(Layer.FRAMEWORK, read, markers=("effect.ai.tool_choice",))
