"""One spelling for providers and finish reasons, and what a provider's HTTP status means."""

import re
from functools import lru_cache
from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_count, as_label

_PROVIDER_SPELLINGS = {
    "google": (
        "gcp", "gemini", "google_genai", "google_vertexai", "google_ai", "vertex", "vertex_ai", "vertexai",
        "vertex_ai_beta", "google_gla", "google_vertex", "google_generative_ai", "googleai",
    ),
    "aws": (
        "bedrock", "amazon", "amazon_bedrock", "aws_bedrock", "bedrock_converse", "amazon_bedrock_converse",
    ),
    "azure": ("az", "azure_openai", "azureopenai", "azure_ai"),
    "mistral": ("mistral_ai", "mistralai"),
    "xai": ("x_ai",),
    "openai": ("openai_responses", "text_completion_openai"),
    "together": ("together_ai", "togetherai"),
    "fireworks": ("fireworks_ai",),
}  # fmt: skip
_PROVIDERS = {alias: name for name, aliases in _PROVIDER_SPELLINGS.items() for alias in aliases}
_FRAMEWORKS = (
    "ag2", "agno", "autogen", "crewai", "gcp.vertex.agent", "haystack", "koog", "langchain", "langgraph",
    "litellm", "llama_index", "llamaindex", "microsoft.agent_framework", "openai_agents", "pydantic_ai",
    "semantic_kernel", "smolagents", "spring_ai", "strands", "unknown", "_other",
)  # fmt: skip
_IS_A_CLASS = re.compile(
    r"(?:\w+\.)*(?:(?:Async|Chat|Google)[A-Z]\w+|[A-Z]\w+(?:Chat|Model|Client|LLM|Llm|Provider|Driver|Service|Api|API"
    r"|Adapter|Generator|Completions?|Responses|Messages))"
).fullmatch
_RESELLERS = (
    "azure", "bedrock", "vertex", "ollama", "groq", "openrouter", "together", "fireworks", "cerebras",
    "huggingface",
)  # fmt: skip
_HOST = re.compile(r"(?:[\d.]+|localhost|api\..+|.+\.(?:com|net|local|internal))(?::\d+)?")

_FINISH_SPELLINGS = {
    "stop": ("end_turn", "stop_sequence", "complete", "completed", "eos", "eos_token", "finished"),
    "tool_calls": ("tool_call", "tool_use", "function_call", "function_calls", "tool_execution"),
    "length": ("max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
    "content_filter": (
        "content_filtered", "safety", "recitation", "blocklist", "prohibited_content", "spii", "refusal",
        "guardrail_intervened",
    ),
    "error": ("failed",),
    None: ("", "none", "null", "unknown", "unspecified", "finish_reason_unspecified"),
}  # fmt: skip
_FINISH_REASONS = {alias: name for name, aliases in _FINISH_SPELLINGS.items() for alias in aliases}


def provider_name(value: Any) -> str | None:
    """None for a framework's name, which says nothing of who served the call, and for a host's."""
    return _provider_name(value[:100]) if isinstance(value, str) else None


def finish_reason(value: Any) -> str | None:
    """From a reason, a list of them, or such a list as JSON."""
    if type(value) is str:
        value = decode_json(value)
    if type(value) is list:
        value = value[0] if value else None
    label = as_label(value)
    return _finish_reason(label[:100]) if label else None


def is_a_lasting_refusal(http_status: Any) -> bool:
    """Whether a client gives up on it, and does not try again."""
    status = as_count(http_status) or 0
    return 400 <= status < 500 and status not in (401, 408, 409, 429)


@lru_cache(maxsize=256)
def _provider_name(spelling: str) -> str | None:
    name = re.sub(r"[- ]", "_", spelling.strip().lower())
    if _IS_A_CLASS(spelling) and name not in _PROVIDERS:
        # A client's class may call any vendor's model, unless it is a reseller's own.
        reseller = next((each for each in _RESELLERS if each in name), None)
        return _PROVIDERS.get(reseller, reseller) if reseller else None
    if name.startswith(_FRAMEWORKS) or _HOST.fullmatch(name):
        return None
    # LangChain names its client, as in `anthropic-chat` and `chat-google-generative-ai`.
    vendor = name.partition(".")[0].removeprefix("chat_").removesuffix("_chat")
    return _PROVIDERS.get(vendor, vendor) or None


@lru_cache(maxsize=256)
def _finish_reason(spelling: str) -> str | None:
    # An enum's repr, such as FinishReason.TOOL_CALLS, ends in the reason. Kotlin prints a list as [stop].
    reason = re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", spelling.rpartition(".")[2].strip("[] \n")).lower()
    return _FINISH_REASONS.get(reason, reason)
