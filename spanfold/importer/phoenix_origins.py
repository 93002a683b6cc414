"""Phoenix drops a span's scope and adds attributes of its own. Dialects need the span as it was sent."""

import re
from itertools import chain
from typing import Any

from spanfold.mapping.emitters import TRAITS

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
    """The surest sort of sign is tried first."""
    signs, is_bare = TRAITS.signs, attributes.keys() <= {"error.type"}
    shown = chain(
        (
            sign
            for sign in signs
            if sign.attributes and any(key.startswith(sign.attributes) for key in attributes)
        ),
        (
            sign
            for sign in signs
            if sign.value and re.match(sign.value[1], str(attributes.get(sign.value[0], "")))
        ),
        (sign for sign in signs if is_bare and sign.bare_name and re.fullmatch(sign.bare_name, name[:200])),
        (sign for sign in signs if sign.name and re.fullmatch(sign.name, name[:200])),
    )
    return next((sign.scope for sign in shown), "phoenix")


def as_sent(attributes: dict[str, Any]) -> dict[str, Any]:
    """Without Phoenix's copies, which would outrank the originals and say less."""
    derived = tuple(start for key, starts in _DERIVED.items() if key in attributes for start in starts)
    # Phoenix names the model that was asked for, where OpenInference names the one that answered.
    if attributes.get("llm.model_name") == attributes.get("gen_ai.request.model"):
        derived += ("llm.model_name",)
    return {key: value for key, value in attributes.items() if not key.startswith(derived)}
