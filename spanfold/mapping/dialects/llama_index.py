"""LlamaIndex under OpenInference, whose workflow steps hold Python reprs that are cut short."""

import re

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

AGENT_RUN = re.compile(r"\w*Agent(Workflow)?\.run")
_CURRENT_AGENT = re.compile(r"""current_agent_name=(['"])(.{1,200}?)\1""")
_REPR = re.compile(r"[A-Z]\w*\(")
UNNAMED = "Agent"


def read(source: Source, reading: Reading) -> None:
    method = source.name.rpartition(".")[2]
    if reading.kind is Kind.CHAT:
        # Every traced method of a model class has kind LLM, the private helpers too.
        if method.startswith("_") and not reading.counts:
            reading.kind = Kind.OTHER
        reading.ends_early = "stream" in method
    elif reading.kind is Kind.TOOL:
        reading.input = dig(reading.input, "kwargs") or reading.input
        read_tool_output(reading)
    elif reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        _read_step(source, reading)


def read_tool_output(reading: Reading) -> None:
    result = as_dict(reading.output)
    reading.output = result.get("raw_output", reading.output)
    if result.get("is_error") is True:
        reading.failed, reading.error = True, reading.output or ""


def agent_in(event: str) -> str | None:
    """Takes an event's repr. The name follows the messages, so the last match cannot be a user's text."""
    found = _CURRENT_AGENT.findall(event)
    return found[-1][1] if found and found[-1][1] != UNNAMED else None


def _read_step(source: Source, reading: Reading) -> None:
    reading.agent_name = None
    if event := dig(reading.input, "ev"):
        reading.kind = Kind.OTHER
        reading.agent_name = agent_in(str(event))
        return
    if AGENT_RUN.fullmatch(source.name):
        reading.kind = Kind.AGENT
    if dig(reading.input, "init_state"):
        reading.input = None
    if isinstance(reading.output, str) and _REPR.match(reading.output):
        reading.output = None


_TRAITS = Traits(
    namespaces=("llama_index", "llamaindex"),
    signs=(
        Sign(
            scope="openinference.instrumentation.llama_index",
            name=r"\w*(Agent|Workflow|QueryEngine)\.\w+|FunctionTool\.a?call|[A-Z]\w+\.(_prepare_|a?stream_|a)?chat\w*",
        ),
    ),
)
DIALECT = Dialect(read, scopes=("openinference.instrumentation.llama_index",), traits=_TRAITS)
