"""Phoenix drops a span's scope and adds attributes of its own. Dialects need the span as it was sent."""

import re
from typing import Any

_OPENINFERENCE = "openinference.instrumentation."
# The scopes that dialects look for, by the start of an attribute that only they set.
_BY_ATTRIBUTE = {
    _OPENINFERENCE + "crewai": ("crew_key", "task_key"),
    _OPENINFERENCE + "smolagents": ("smolagents.",),
    "opentelemetry.instrumentation.langchain": (
        "traceloop.association.properties.ls_",
        "traceloop.association.properties.langgraph_",
    ),
    "opentelemetry.instrumentation.crewai": ("crewai.agent.", "crewai.task.", "crewai.crew."),
    # No dialect needs this one, but its spans are named as those of the frameworks that it traces.
    "mlflow": ("mlflow.spanType",),
    "strands": ("gen_ai.event.start_time",),
    "pydantic-ai": ("pydantic_ai.", "model_request_parameters", "final_result"),
    "gcp.vertex.agent": ("gcp.vertex.agent.",),
    "haystack": ("haystack.",),
    "livekit": ("lk.",),
    "openlit": ("openlit.",),
    "pipecat": ("metrics.ttfb", "turn.was_interrupted", "conversation.type"),
    "@voltagent/": ("entity.type",),
    "codex": ("codex.",),
    "github.copilot": ("github.copilot.",),
    "mirascope": ("mirascope.",),
    "any_agent": ("any_agent.",),
    "honeyhive": ("honeyhive_inputs.", "honeyhive_duration_ms"),
    "llamaindex.opentelemetry": ("llamaindex.step.",),
    "monocle_apptrace": ("monocle_apptrace.",),
    _OPENINFERENCE + "beeai": ("metadata.class_name", "metadata.trace.run_id"),
    # No dialect needs this one. The fold counts a tool once if two scopes tell of it.
    "mcp": ("mcp.method.name",),
}
# By an attribute that others set too, and the start of a value that only they give it.
_BY_VALUE = (
    ("opentelemetry.instrumentation.botocore", "rpc.service", r"Bedrock Runtime"),
    ("gemini-cli", "gen_ai.agent.name", r"gemini-cli"),
    ("mirascope", "gen_ai.request.model", r"openai/.+:(completions|responses)$"),
    ("promptflow", "framework", "promptflow"),
    (
        "opentelemetry.instrumentation.llamaindex",
        "traceloop.entity.name",
        r"(\w*Agent\w*|FunctionTool|run)\.(task|workflow)$",
    ),
    ("openlit.instrumentation.langgraph", "gen_ai.provider.name", "langgraph"),
    ("openlit.instrumentation.pydantic_ai", "gen_ai.provider.name", "pydantic_ai"),
    ("opentelemetry.instrumentation.agno", "gen_ai.system", "agno"),
    ("openlit", "gen_ai.tool.call.result", "content=['\"]"),
    ("openlit.instrumentation.crewai", "gen_ai.provider.name", "crewai"),
    ("codex", "target", "codex_"),
    ("opencode", "ai.telemetry.functionId", r"session\.llm"),
    (
        "logfire.openai_agents",
        "logfire.msg_template",
        r"(OpenAI Agents trace|Agent run|Function|Handoff):|Guardrail \{"
        r"|(Responses API|Chat completion) with \{gen_ai",
    ),
    ("@traceloop/instrumentation-langchain", "traceloop.entity.output", r'\{"lc":1,"type":"constructor"'),
    ("opentelemetry.instrumentation.langchain", "traceloop.entity.input", r'\{"inputs": '),
)
# A span's name says less, so it is tried last.
_BY_NAME = {
    _OPENINFERENCE + "haystack": r"(Agent|(Async)?Pipeline)\.run(_async)?",
    _OPENINFERENCE + "langchain": r"AgentExecutor",
    _OPENINFERENCE + "smolagents": r"Step \d+|\w+Model\.generate\w*|(Simple|FinalAnswer)Tool",
    _OPENINFERENCE + "openai_agents": r"Agent workflow|handoff to .+",
    _OPENINFERENCE + "llama_index": (
        r"\w*(Agent|Workflow|QueryEngine)\.\w+|FunctionTool\.a?call|[A-Z]\w+\.(_prepare_|a?stream_|a)?chat\w*"
    ),
    _OPENINFERENCE + "dspy": r"(\w*LM|\w*Adapter|[a-z_]\w*)\.(__call__|acall)|\w+(\(\w+\))?\.a?forward",
    # No dialect needs this one. The fold counts a call once if two scopes tell of it.
    "com.anthropic.sdk": r"anthropic\.(beta\.)?messages\.\w+",
    "litellm": r"litellm_request|raw_gen_ai_request",
    "com.anthropic.claude_code": r"claude_code\..+",
    "gcp.vertex.agent": r"call_llm|invocation \[.*\]",
    "any_agent": r"call_llm .+",
    "qwen-code": r"qwen-code\..+",
    "opencode": r"SessionPrompt\.\w+|Tool\.execute",
    "@traceloop/instrumentation-langchain": r"workflow (Runnable\w+|CompiledStateGraph)",
}
# For a span with no attributes, but for its error's type.
_BARE_BY_NAME = {
    "gcp.vertex.agent": r"execute_tool .+",
    "llamaindex.opentelemetry": r"\w*Agent\w*\.run",
    "openlit.instrumentation.": r"(chat|invoke_agent|invoke_workflow) .+",
}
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
    for scope, marks in _BY_ATTRIBUTE.items():
        if any(key.startswith(marks) for key in attributes):
            return scope
    for scope, key, values in _BY_VALUE:
        if key in attributes and re.match(values, str(attributes[key])):
            return scope
    if _LANGCHAIN_METADATA.search(str(attributes.get("metadata"))):
        return _OPENINFERENCE + "langchain"
    by_name = (
        _BY_NAME.items()
        if attributes.keys() - {"error.type"}
        else [*_BARE_BY_NAME.items(), *_BY_NAME.items()]
    )
    return next((scope for scope, names in by_name if re.fullmatch(names, name[:200])), "phoenix")


def as_sent(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without Phoenix's copies, which would outrank the originals and say less."""
    derived = tuple(start for key, starts in _DERIVED.items() if key in attributes for start in starts)
    # Phoenix names the model that was asked for, where OpenInference names the one that answered.
    if attributes.get("llm.model_name") == attributes.get("gen_ai.request.model"):
        derived += ("llm.model_name",)
    return {key: value for key, value in attributes.items() if not key.startswith(derived)}
