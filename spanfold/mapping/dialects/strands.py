"""AWS Strands Agents, whose span events hold Bedrock's content blocks as JSON."""

from typing import Any

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    if reading.kind is Kind.TOOL:
        reading.failed |= source.attributes.get("gen_ai.tool.status") == "error"
        for event in source.events:
            # On a tool's span the "message" is its arguments, and the "choice" its result.
            if event.name == "gen_ai.tool.message":
                reading.input = event.attributes.get("content")
            elif event.name == names.CHOICE_EVENT:
                reading.output = event.attributes.get("message")
        return
    if reading.kind is Kind.AGENT:
        reading.play(is_running_total=True)
    reading.input, reading.output = (
        [_with_blocks(message, reading) for message in side] if isinstance(side, list) else side
        for side in (reading.input, reading.output)
    )


def _with_blocks(message: Any, reading: Reading) -> Any:
    content = dig(message, "content")
    return message | {"content": _blocks(content, reading)} if isinstance(content, str) else message


def _blocks(content: str, reading: Reading) -> Any:
    # An agent's own answer is plain text, even when it happens to be JSON.
    blocks = reading.decode(content) if reading.kind is Kind.CHAT else decode_json(content)
    is_blocks = blocks == [] or (
        isinstance(first := dig(blocks, 0), dict) and (len(first) == 1 or _is_typed(first))
    )
    return blocks if is_blocks else content


def _is_typed(block: dict[str, Any]) -> bool:
    """As the TypeScript SDK writes those of a reply."""
    return block.get("type") in ("text", "toolUse", "reasoning")


_TRAITS = Traits(
    namespaces=("strands",),
    first_token_ms=("gen_ai.server.time_to_first_token",),
    on_purpose=("InterruptException",),
    signs=(Sign(scope="strands", attributes=("gen_ai.event.start_time",)),),
)
DIALECT = Dialect(read, scopes=("strands",), omits_an_empty_cache=True, traits=_TRAITS)
