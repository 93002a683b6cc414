"""Mozilla's any-agent, which has one attribute for what any step gave out."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_list, dig
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    produced = get("gen_ai.output")
    if reading.kind is Kind.TOOL:
        reading.input, reading.output = get("gen_ai.tool.args"), produced
    elif reading.kind is Kind.CHAT and produced:
        calls = [
            {"name": name, "arguments": item.get("tool.args")}
            for item in as_list(decode_json(produced))
            if (name := dig(item, "tool.name"))
        ]
        reading.output = [{"role": "assistant", "content": None if calls else produced, "tool_calls": calls}]


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("any_agent",))
