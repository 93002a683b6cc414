"""DSPy under OpenInference. A call's request and response are Python reprs."""

from spanfold.mapping.content.envelopes import arguments, only
from spanfold.mapping.content.json_values import decode_any_json, decode_json
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.facts import Kind
from spanfold.mapping.payloads.usage import read_usage
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig, first_of
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    if reading.kind is Kind.TOOL:
        reading.tool_name = reading.tool_name or source.name.removesuffix(".__call__")
        reading.input = arguments(reading.input)
    elif reading.kind is Kind.CHAT:
        _read_call(source, reading)
    else:
        reading.input = only("input_args", reading.input)


def _read_call(source: Source, reading: Reading) -> None:
    get = source.attributes.get
    request = decode_repr(dig(decode_json(get("input.value")), "prompt"))
    if isinstance(request, dict):
        reading.input = request
    response = decode_repr(decode_any_json(get("output.value")))
    if isinstance(response, dict) and (reply := first_of(response, "message", "text")) is not None:
        reading.output, reading.response_id = [reply], response.get("id")
        reading.request_model = reading.request_model or reading.response_model
        reading.response_model = response.get("model") or reading.response_model
        reading.finish_reason = response.get("finish_reason")
        reading.counts = reading.counts or read_usage(response.get("usage"))


_TRAITS = Traits(
    namespaces=("dspy",),
    signs=(
        Sign(
            scope="openinference.instrumentation.dspy",
            name=r"(\w*LM|\w*Adapter|[a-z_]\w*)\.(__call__|acall)|\w+(\(\w+\))?\.a?forward",
        ),
    ),
)
DIALECT = Dialect(read, scopes=("openinference.instrumentation.dspy",), traits=_TRAITS)
