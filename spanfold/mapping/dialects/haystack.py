"""Haystack, with its own tracer or OpenInference's. The model and the usage are only inside the replies."""

from typing import Any

from spanfold.mapping.content.gist import answer_in, question_in
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, as_label, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Sign, Traits

_COMPONENTS = {
    "Generator": "llm",
    "Retriever": "retriever",
    "Ranker": "reranker",
    "TextEmbedder": "embedding",
}
# By a field that only its class has, the key that a part is under in JSON.
_PARTS = {"origin": "tool_call_result", "tool_name": "tool_call", "reasoning_text": "reasoning"}
_STEPS = {"haystack.agent.step.llm": "llm", "haystack.agent.step.tool": "tool"}


def read(source: Source, reading: Reading) -> None:
    def content(prefix: str, suffix: str = "") -> list[Any]:
        return [_as_data(reading.decode(get(f"{prefix}.{side}{suffix}"))) for side in ("input", "output")]

    get, name = source.attributes.get, source.name
    if "openinference.span.kind" in source.attributes:
        _read_openinference(source, reading)
        return
    if word := _STEPS.get(name):
        sent, produced = content(name)
        read_step(reading, word, get("haystack.tool.name"), sent, produced)
        if get("haystack.tool.error"):
            reading.failed, reading.error = True, dig(reading.output, "error") or reading.output or ""
    elif name == "haystack.agent.run":
        sent, produced = content("haystack.agent")
        read_step(reading, "agent", "", sent, produced)
    elif component := as_label(get("haystack.component.type")):
        word = next((word for ending, word in _COMPONENTS.items() if component.endswith(ending)), "other")
        sent, produced = content("haystack.component")
        read_step(
            reading, "agent" if component == "Agent" else word, get("haystack.component.name"), sent, produced
        )
    elif name.endswith("pipeline.run"):
        _read_pipeline(reading, *content("haystack.pipeline", "_data"))
    if reading.kind in (Kind.CHAT, Kind.EMBEDDING):
        _read_call(reading)


def _read_openinference(source: Source, reading: Reading) -> None:
    if source.name.startswith("Agent.run"):
        read_step(reading, "agent", "", _as_data(reading.input), _as_data(reading.output))
    elif "Pipeline.run" in source.name:
        _read_pipeline(reading, dig(reading.input, "data"), reading.output)


def _read_pipeline(reading: Reading, sent: Any, produced: Any) -> None:
    """Both are keyed by component."""
    inputs, outputs = (map(_as_data, as_dict(each).values()) for each in (sent, produced))
    reading.kind = Kind.WORKFLOW
    reading.input = next(filter(None, map(question_in, inputs)), None)
    reading.output = next(filter(None, (answer_in(dig(each, "replies") or each) for each in outputs)), None)


def _as_data(value: Any) -> Any:
    """What cannot be written as JSON comes as a repr: the whole value, or each of its messages."""
    fields = decode_repr(value) if type(value) is str and "ChatMessage(" in value else value
    if not isinstance(messages := dig(fields, "messages"), list):
        return value
    return fields | {"messages": [_as_message(decode_repr(message)) for message in messages]}


def _as_message(fields: Any) -> Any:
    if not isinstance(parts := dig(fields, "_content"), list):
        return fields
    return {"role": fields.get("_role"), "content": [_as_part(as_dict(part)) for part in parts]}


def _as_part(fields: dict[str, Any]) -> dict[str, Any]:
    return next(({name: fields} for key, name in _PARTS.items() if key in fields), fields)


def _read_call(reading: Reading) -> None:
    result = as_dict(reading.output)
    meta = as_dict(dig(result, "replies", 0, "meta") or dig(result, "meta", 0) or result.get("meta"))
    reading.output = result.get("replies")
    reading.response_model, reading.finish_reason = meta.get("model"), meta.get("finish_reason")
    reading.counts, reading.response = read_usage(meta.get("usage")), {"usage": meta.get("usage")}


_TRAITS = Traits(
    metadata=("haystack.pipeline.metadata",),
    namespaces=("haystack",),
    on_purpose=("BreakpointException",),
    signs=(
        Sign(scope="haystack", attributes=("haystack.",)),
        Sign(scope="openinference.instrumentation.haystack", name=r"(Agent|(Async)?Pipeline)\.run(_async)?"),
    ),
)
DIALECT = Dialect(
    read,
    scopes=("haystack", "openinference.instrumentation.haystack"),
    markers=(
        "haystack.component.type",
        "haystack.tool.name",
        "haystack.agent.step.llm.input",
        "haystack.agent.input",
    ),
    traits=_TRAITS,
)
