"""LiteLLM's `otel` callback."""

import re

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.flattened import unflatten
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source

# The usage object is a Python repr, and the only place that has these.
_COUNTS = {
    "cache_read": re.compile(r"'cached_tokens': (\d{1,15})"),
    "cache_write": re.compile(r"'cache_creation_input_tokens': (\d{1,15})"),
    "reasoning": re.compile(r"'reasoning_tokens': (\d{1,15})"),
}


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if source.is_log or not reading.request_model:
        return
    # The operation is the name of the LiteLLM function: completion, acompletion, aembedding and so on.
    operation = str(attributes.get(names.OPERATION) or attributes.get("llm.request.type"))
    reading.kind = Kind.EMBEDDING if "embedding" in operation else Kind.CHAT
    usage = str(attributes.get("metadata.usage_object"))
    for count, pattern in _COUNTS.items():
        if found := pattern.search(usage):
            reading.counts.setdefault(count, int(found[1]))
    if attributes.get("litellm.cache_hit") is True:
        reading.stated_cost = 0
    # Here the index counts tool calls, not choices.
    calls = [dig(item, "function_call") for item in unflatten(attributes, "gen_ai.completion.")]
    if any(calls):
        first = as_dict(dig(reading.output, 0))
        reading.output = [{"role": "assistant", **first, "tool_calls": [call for call in calls if call]}]


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("litellm",), markers=("litellm.call_id",))
