"""Logfire: span names are unfilled templates, and its OpenAI Agents spans are told apart by those alone."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads import add_counts
from spanfold.mapping.payloads.requests import settings_in
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step
from spanfold.mapping.traits import Sign, Traits

_AGENTS_SDK = {
    "OpenAI Agents trace": "workflow",
    "Agent run": "agent",
    "Function": "tool",
    "Handoff": "handoff",
    "Guardrail": "guardrail",
}


def read(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    if "{" in source.name:
        reading.name = get("logfire.msg")
    if get("logfire.span_type") == "pending_span":
        # It only announces a span that is still open.
        reading.kind, reading.counts = Kind.OTHER, {}
    elif source.origin.scope == "logfire.openai_agents":
        _read_agents_sdk(source, reading)
    elif reading.kind is Kind.CHAT and "request_data" in source.attributes:
        # A stream is two spans. The first ends when it opens, and the second comes when it closes.
        if get("logfire.span_type") == "log":
            reading.seconds = get("duration")
        elif not (reading.counts or reading.output or reading.failed) and source.failure is None:
            reading.play(is_tentative=True)


def _read_agents_sdk(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    reading.session_id = reading.session_id or get("group_id")
    if reading.kind is Kind.CHAT:
        reading.response = response = decode_json(get("response"))
        reading.system = reading.system or dig(response, "instructions")
        reading.input = reading.input or reading.decode(get("raw_input") or get("input"))
        reading.output = reading.output or reading.decode(get("output"))
        add_counts(reading, read_usage(decode_json(get("usage"))))
    elif word := next((word for start, word in _AGENTS_SDK.items() if source.name.startswith(start)), None):
        read_step(reading, word, get("name"), decode_json(get("input")), get("output"))
        if word == "workflow" and reading.agent_name == "Agent workflow":
            reading.agent_name = None
    if error := as_dict(decode_json(get("error"))):
        reading.failed, reading.error = True, dig(error, "data", "error") or error.get("message") or ""


def parameters(source: Source) -> dict[str, Any]:
    return settings_in(decode_json(source.attributes.get("model_settings")))


_TRAITS = Traits(
    tags=("logfire.tags",),
    namespaces=("logfire",),
    signs=(
        Sign(
            scope="logfire.openai_agents",
            value=(
                "logfire.msg_template",
                r"(OpenAI Agents trace|Agent run|Function|Handoff):|Guardrail \{"
                r"|(Responses API|Chat completion) with \{gen_ai",
            ),
        ),
    ),
)
DIALECT = Dialect(
    read, scopes=("logfire.",), markers=("logfire.msg_template",), parameters=parameters, traits=_TRAITS
)
