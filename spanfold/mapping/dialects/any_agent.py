"""Mozilla's any-agent, which has one attribute for what any step gave out."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_list, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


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


_TRAITS = Traits(
    namespaces=("any_agent",),
    signs=(Sign(scope="any_agent", attributes=("any_agent.",), name="call_llm .+"),),
)
DIALECT = Dialect(read, scopes=("any_agent",), traits=_TRAITS)
