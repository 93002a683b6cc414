"""Phoenix drops a span's scope and adds attributes of its own. Dialects need the span as it was sent."""

import re
from typing import Any

_OPENINFERENCE = "openinference.instrumentation."
# For each scope that a dialect looks for: its spans' names, and the start of an attribute that only it sets.
_SCOPES = (
    (_OPENINFERENCE + "crewai", None, ("crew_key", "task_key")),
    (
        _OPENINFERENCE + "smolagents",
        r"Step \d+|\w+Model\.generate\w*|(Simple|FinalAnswer)Tool",
        ("smolagents.",),
    ),
    (_OPENINFERENCE + "openai_agents", r"Agent workflow|handoff to .+", ()),
    (
        _OPENINFERENCE + "llama_index",
        r"\w*(Agent|Workflow|QueryEngine)\.\w+|FunctionTool\.a?call|[A-Z]\w+\.(_prepare_|a?stream_|a)?chat\w*",
        (),
    ),
    (
        "opentelemetry.instrumentation.langchain",
        None,
        ("traceloop.association.properties.ls_", "traceloop.association.properties.langgraph_"),
    ),
    ("strands", None, ("gen_ai.event.start_time",)),
    ("pydantic-ai", None, ("pydantic_ai.", "model_request_parameters")),
    ("litellm", r"litellm_request|raw_gen_ai_request", ()),
)
_LANGCHAIN_METADATA = re.compile(r'"(ls_|langgraph_)\w+":')

# By the start of their names, the attributes that Phoenix derives from each of the GenAI conventions'.
_DERIVED = {
    "gen_ai.operation.name": ("openinference.span.kind",),
    "gen_ai.provider.name": ("llm.provider", "llm.system"),
    "gen_ai.system": ("llm.provider", "llm.system"),
    "gen_ai.input.messages": ("llm.input_messages.", "input."),
    "gen_ai.output.messages": ("llm.output_messages.", "output."),
    "gen_ai.response.finish_reasons": ("llm.finish_reason",),
    "gen_ai.tool.call.result": ("output.",),
}


def likely_scope(name: str, attributes: dict[str, Any]) -> str:
    for scope, names, marks in _SCOPES:
        if (names and re.fullmatch(names, name[:200])) or any(key.startswith(marks) for key in attributes):
            return scope
    is_langchain = _LANGCHAIN_METADATA.search(str(attributes.get("metadata")))
    return _OPENINFERENCE + "langchain" if is_langchain else "phoenix"


def as_sent(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without Phoenix's copies, which would outrank the originals and say less."""
    derived = tuple(start for key, starts in _DERIVED.items() if key in attributes for start in starts)
    # Phoenix names the model that was asked for, where OpenInference names the one that answered.
    if attributes.get("llm.model_name") == attributes.get("gen_ai.request.model"):
        derived += ("llm.model_name",)
    return {key: value for key, value in attributes.items() if not key.startswith(derived)}
