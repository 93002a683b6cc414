"""Mirascope. Its calls follow the conventions, and its traced functions have attributes of their own."""

import re

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads import add_counts
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step

# As in `openai/gpt-4o:responses`.
_AROUND_A_MODEL = re.compile(r"^(?:openai|anthropic|google)/|:(?:completions|responses)$")


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("mirascope.ops.session.id")
    if reading.kind is Kind.CHAT:
        reading.request_model, reading.response_model = (
            model and _AROUND_A_MODEL.sub("", str(model))
            for model in (reading.request_model, reading.response_model)
        )
        add_counts(reading, read_usage(decode_json(get("mirascope.response.usage"))))
    elif get("mirascope.type") == "trace":
        sent, produced = (decode_json(get(f"mirascope.trace.{name}")) for name in ("arg_values", "output"))
        read_step(reading, "workflow", source.name, sent, produced)


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("mirascope",))
