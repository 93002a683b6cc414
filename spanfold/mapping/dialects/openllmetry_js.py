"""LangChain.js under OpenLLMetry, which names spans after their classes and nests none of them."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.messages import unwrap_message
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import DEFAULT_NAMES, read_tool_message
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    if reading.kind is Kind.TOOL:
        reading.tool_name = unwrap_message(as_dict(reading.output)).get("name") or reading.tool_name
        reading.input = decode_json(reading.input)
        read_tool_message(reading, None)
    elif reading.kind is Kind.CHAT and isinstance(reading.input, list):
        reading.input = [*map(_with_its_parts, reading.input)]
    elif reading.kind is Kind.WORKFLOW and source.name.removeprefix("workflow ").startswith(DEFAULT_NAMES):
        reading.agent_name = None


def _with_its_parts(message: Any) -> Any:
    """A list of parts is written as JSON inside one text part."""
    parts = decode_json(dig(message, "parts", 0, "content"))
    is_packed = dig(parts, 0, "type") == "text" and len(message["parts"]) == 1
    return message | {"parts": parts} if is_packed else message


_TRAITS = Traits(
    signs=(
        Sign(
            scope="@traceloop/instrumentation-langchain",
            value=("traceloop.entity.output", r'\{"lc":1,"type":"constructor"'),
            name=r"workflow (Runnable\w+|CompiledStateGraph)",
        ),
    )
)
DIALECT = Dialect(read, scopes=("@traceloop/instrumentation-langchain",), traits=_TRAITS)
