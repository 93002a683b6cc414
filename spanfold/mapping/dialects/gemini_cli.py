"""Gemini CLI. Each call is a trace, so its records are grouped by session and split at each prompt."""

from spanfold.mapping import attribute_names as names
from spanfold.mapping.content.gist import last_part_asked
from spanfold.mapping.content.json_values import decode_any_json, decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.responses import one_turn
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_flag, as_list, as_number, as_session, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits
from spanfold.mapping.vocabulary import is_a_lasting_refusal

_SUBAGENT_EVENT = "gemini_cli.agent.finish"
_EVENTS = {
    _SUBAGENT_EVENT: Kind.AGENT,
    "gemini_cli.user_prompt": Kind.AGENT,
    "gemini_cli.api_request": Kind.CHAT,
    "gemini_cli.api_response": Kind.CHAT,
    "gemini_cli.api_error": Kind.CHAT,
    "gemini_cli.tool_call": Kind.TOOL,
}
_OPERATIONS = {"user_prompt": Kind.AGENT, "llm_call": Kind.CHAT, "tool_call": Kind.TOOL}
_USAGE = {
    "promptTokenCount": "input_token_count",
    "candidatesTokenCount": "output_token_count",
    "cachedContentTokenCount": "cached_content_token_count",
    "thoughtsTokenCount": "thoughts_token_count",
    "toolUsePromptTokenCount": "tool_token_count",
}


def keeps(source: Source) -> bool:
    return source.name in _EVENTS


def read(source: Source, reading: Reading) -> None:
    if reading.labels and reading.labels.metadata:
        # Its `gen_ai.prompt.name` is the id of the user's prompt, and names no template.
        reading.labels.metadata.pop("prompt_name", None)
    if source.is_log:
        _read_event(source, reading)
    else:
        _read_span(source, reading)
    if reading.kind is Kind.CHAT and isinstance(reading.output, list):
        # A streamed reply is one message for each chunk.
        reading.output = [
            one_turn([part for chunk in reading.output for part in as_list(dig(chunk, "parts"))])
        ]
    if reading.kind is Kind.CHAT:
        reading.question = last_part_asked(reading.input)
    if session := as_session(reading.session_id):
        reading.home = f"gemini-cli session {session}"
        reading.play(splits="by_time")


def _read_event(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    kind = reading.kind = _EVENTS.get(source.name, reading.kind)
    reading.seconds = (as_number(get("duration_ms")) or 0) / 1000
    reading.play(step=kind or None)
    if source.name == _SUBAGENT_EVENT:
        reading.agent_name, ending = get("agent_name"), get("terminate_reason")
        reading.failed, reading.error = ending not in (None, "GOAL"), ending
        reading.play(is_aside=True)
    elif kind is Kind.AGENT:
        reading.input = get("prompt")
        reading.play(begins="surely", ends_with_last_call=True)
    elif kind is Kind.TOOL:
        reading.tool_name, reading.input = get("function_name"), get("function_args")
        reading.failed, reading.error = as_flag(get("success")) is False, get("error") or ""
        # A command counts as a success if it could be started.
        if dig(outcome := decode_json(get("metadata")), "isError") is True and not reading.failed:
            reading.failed, reading.error = True, f"Exit code {outcome.get('exitCode')}"
        reading.play(asked_by="")
    elif source.name in _EVENTS:
        reading.request_model, reading.finish_reason = (
            get("model") or get("model_name"),
            get("finish_reasons"),
        )
        reading.counts = read_usage({name: get(key) for name, key in _USAGE.items()})
        reading.input, reading.response = (
            reading.decode(get("request_text")),
            decode_json(get("response_text")),
        )
        # Without the reply, a request for tools looks like an answer.
        is_final = bool(reading.response) or is_a_lasting_refusal(get("status_code"))
        reading.play(is_aside=get("role") not in (None, "main"), is_final=is_final)
        if source.name == "gemini_cli.api_error":
            reading.failed, reading.error = True, get("error.message") or get("error") or ""


def _read_span(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    kind = reading.kind = _OPERATIONS.get(str(get(names.OPERATION)), reading.kind)
    if kind is Kind.TOOL:
        # These are the scheduler's objects, and not messages.
        request, outcome = reading.input, reading.output
        reading.tool_name, reading.tool_call_id = get(names.TOOL_NAME), get("gen_ai.tool.call_id")
        reading.input = dig(request, "args")
        reading.output = dig(outcome, "response", "responseParts", 0, "functionResponse", "response")
        if dig(outcome, "status") == "error":
            reading.failed, reading.error = True, dig(reading.output, "error") or ""
        reading.play(asked_by="")
    elif get(names.OPERATION) == "agent_call":
        reading.kind = Kind.AGENT
        reading.play(is_aside=True)
    elif kind is Kind.AGENT:
        reading.play(begins="probably", ends_with_last_call=True)
    elif kind is Kind.CHAT:
        reading.system = decode_any_json(reading.system)
        # Where the logs are not sent. The CLI's own side calls offer no tools.
        has_tools = get("gen_ai.tool.definitions") not in (None, "[]")
        is_asked = source.is_root and has_tools and last_part_asked(reading.input)
        reading.play(begins="probably" if is_asked else None, is_final=bool(has_tools and reading.output))


_TRAITS = Traits(
    own_scopes=("gemini-cli",), signs=(Sign(scope="gemini-cli", value=("gen_ai.agent.name", "gemini-cli")),)
)
DIALECT = Dialect(read, scopes=("gemini-cli",), keeps=keeps, traits=_TRAITS)
