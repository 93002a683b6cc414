"""smolagents under OpenInference."""

import re
from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

# smolagents keeps these roles for itself, and sends them to the model as the ordinary ones.
_SENT_AS = {"tool-call": "assistant", "tool-response": "user"}
_RESPONSE_ID = re.compile(r"\w+\(id='([^']+)'")
_FINISH_REASON = re.compile(r"finish_reason='(\w+)'")
_CACHED_TOKENS = re.compile(r"\bcached_tokens=(\d{1,15})")


def read(source: Source, reading: Reading) -> None:
    if reading.kind is Kind.AGENT:
        reading.agent_name = source.name.removesuffix(".run")
        if dig(reading.input, "stream") is True:
            reading.output = _streamed_answer(str(reading.output))
    elif reading.kind is Kind.WORKFLOW:
        reading.kind = Kind.OTHER
    elif reading.kind is Kind.TOOL:
        reading.input = dig(reading.input, "kwargs") or dig(reading.input, "args") or reading.input
    elif reading.kind is Kind.CHAT:
        if isinstance(reading.input, list):
            reading.input = [
                message | {"role": role} if (role := _SENT_AS.get(str(dig(message, "role")))) else message
                for message in reading.input
            ]
        _read_raw_response(str(dig(decode_json(source.attributes.get("output.value")), "raw")), reading)


def _streamed_answer(steps: str) -> Any:
    """A streamed run's output is the reprs of all its steps, run together. The last holds the answer."""
    _, found, answer = steps.rpartition("FinalAnswerStep(output=")
    answer = answer.removesuffix(")")
    if not found or len(answer) < 2 or answer[0] not in "'\"":
        return answer if found else None
    return answer[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")


def _read_raw_response(response: str, reading: Reading) -> None:
    """The provider's response is kept only as a Python repr."""
    if found := _RESPONSE_ID.match(response):
        reading.response_id = found[1]
    if found := _FINISH_REASON.search(response):
        reading.finish_reason = reading.finish_reason or found[1]
    if found := _CACHED_TOKENS.search(response.rpartition("usage=")[2]):
        reading.counts.setdefault("cache_read", int(found[1]))


_TRAITS = Traits(
    namespaces=("smolagents",),
    signs=(
        Sign(
            scope="openinference.instrumentation.smolagents",
            attributes=("smolagents.",),
            name=r"Step \d+|\w+Model\.generate\w*|(Simple|FinalAnswer)Tool",
        ),
    ),
)
DIALECT = Dialect(read, scopes=("openinference.instrumentation.smolagents",), traits=_TRAITS)
