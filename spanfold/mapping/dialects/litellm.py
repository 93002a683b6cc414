"""LiteLLM's `otel` callback."""

import re

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.flattened import unflatten
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits
from spanfold.mapping.usage_keys import entries_of, parts_in

# Only the proxy knows its callers' keys.
_PROXY_KEYS = ("metadata.user_api_key_hash", "litellm.api_key.hash")
_ADJUSTMENTS = tuple(
    f"{prefix}.cost.{name}"
    for prefix in ("gen_ai", "litellm")
    for name in ("discount_amount", "margin_total_amount")
)


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if source.name == "raw_gen_ai_request":
        # Behind the proxy, only this child of the call has the model's real name.
        models = (value for key, value in attributes.items() if re.fullmatch(r"llm\.\w+\.model", key))
        if model := next(models, None):
            reading.kind, reading.span_type, reading.response_model = Kind.CHAT, "other", model
        return
    if source.is_log or not reading.request_model:
        return
    # The operation is the name of the LiteLLM function: completion, acompletion, aembedding and so on.
    operation = str(attributes.get(names.OPERATION) or attributes.get("llm.request.type"))
    reading.kind = Kind.EMBEDDING if "embedding" in operation else Kind.CHAT
    # The usage object is a Python repr, and the only place that has these.
    usage = decode_repr(attributes.get("metadata.usage_object"))
    reading.counts = parts_in(entries_of(usage)) | reading.counts
    reading.response = {"usage": usage}
    reading.address = reading.address or dig(decode_json(attributes.get("hidden_params")), "api_base")
    if attributes.get("litellm.cache_hit") is True:
        reading.stated_cost = 0
    elif any(map(attributes.get, _PROXY_KEYS + _ADJUSTMENTS)):
        # This is what the gateway charges, or follows from terms that the application has set.
        reading.stated_cost = reading.senders_cost or reading.stated_cost
    reading.is_batch = "retrieve_batch" in operation
    # Here the index counts tool calls, not choices.
    calls = [dig(item, "function_call") for item in unflatten(attributes, "gen_ai.completion.")]
    if any(calls):
        first = as_dict(dig(reading.output, 0))
        reading.output = [{"role": "assistant", **first, "tool_calls": [call for call in calls if call]}]


_TRAITS = Traits(
    user_id=("litellm.metadata.user_api_key_end_user_id", "metadata.user_api_key_end_user_id"),
    namespaces=("litellm",),
    own_metadata=(
        "(user_api_key|requester)_.*",
        "applied_guardrails",
        "usage_object",
        "routing_decision",
        "cold_storage_object_key",
        "kubernetes_pod_routing",
        "used_client_oauth_token",
        "claude_subscription_usage",
    ),
    signs=(Sign(scope="litellm", name="litellm_request|raw_gen_ai_request"),),
)
DIALECT = Dialect(read, scopes=("litellm",), markers=("litellm.call_id",), traits=_TRAITS)
