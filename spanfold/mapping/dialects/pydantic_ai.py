"""Pydantic AI, and the Logfire SDK that often carries it."""

from spanfold.mapping.content.gist import last_user_text
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_count, as_list
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if attributes.get("logfire.span_type") == "pending_span":
        # Logfire announces each span as it starts, with a copy of its attributes.
        reading.kind, reading.counts = Kind.OTHER, {}
        return
    # A child agent makes up a conversation id of its own.
    if "session.id" not in attributes:
        reading.session_id = attributes.get("pydantic_ai.root_conversation_id") or reading.session_id
    if reading.kind is Kind.OTHER and source.name == "agent run":
        reading.kind = Kind.AGENT
    if reading.kind is Kind.AGENT:
        reading.agent_name = reading.agent_name or attributes.get("agent_name")
        reading.output = attributes.get("final_result") or reading.output
        reading.input = reading.input or _question(source, reading)
    elif reading.provider == "openrouter":
        # It passes on OpenRouter's bill in place of an estimate.
        reading.stated_cost = reading.senders_cost
    elif reading.kind is Kind.TOOL:
        reading.input = attributes.get("tool_arguments") or reading.input
        reading.output = attributes.get("tool_response") or reading.output


def _question(source: Source, reading: Reading) -> str | None:
    """The first user text of this run. What comes before is history, and later ones are retry prompts."""
    messages = as_list(reading.decode(source.attributes.get("pydantic_ai.all_messages")))
    start = as_count(source.attributes.get("pydantic_ai.new_message_index")) or 0
    return next(filter(None, map(last_user_text, messages[start:])), None)


_TRAITS = Traits(
    namespaces=("pydantic_ai",),
    on_purpose=("ApprovalRequired", "CallDeferred"),
    signs=(
        Sign(scope="pydantic-ai", attributes=("pydantic_ai.", "model_request_parameters", "final_result")),
    ),
)
DIALECT = Dialect(
    read, scopes=("pydantic-ai",), markers=("logfire.span_type",), omits_an_empty_cache=True, traits=_TRAITS
)
