"""LlamaIndex under OpenInference, whose workflow steps hold Python reprs that are cut short."""

import re

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_dict, dig
from spanfold.mapping.source import Source

_AGENT_RUN = re.compile(r"\w*Agent(Workflow)?\.run")
_CURRENT_AGENT = re.compile(r"""current_agent_name=(['"])(.{1,200}?)\1""")
_REPR = re.compile(r"[A-Z]\w*\(")
_UNNAMED = "Agent"


def read(source: Source, reading: Reading) -> None:
    method = source.name.rpartition(".")[2]
    if reading.kind is Kind.CHAT:
        # Every traced method of a model class has kind LLM, the private helpers too.
        if method.startswith("_") and not reading.counts:
            reading.kind = Kind.OTHER
        reading.ends_early = "stream" in method
    elif reading.kind is Kind.TOOL:
        reading.input = dig(reading.input, "kwargs") or reading.input
        result = as_dict(reading.output)
        reading.output = result.get("raw_output", reading.output)
        if result.get("is_error") is True:
            reading.failed, reading.error = True, reading.output or ""
    elif reading.kind in (Kind.AGENT, Kind.WORKFLOW):
        _read_step(source, reading)


def _read_step(source: Source, reading: Reading) -> None:
    reading.agent_name = None
    if event := dig(reading.input, "ev"):
        reading.kind = Kind.OTHER
        # The name follows the messages in the repr, so the last match cannot be a user's text.
        if (found := _CURRENT_AGENT.findall(str(event))) and found[-1][1] != _UNNAMED:
            reading.agent_name = found[-1][1]
        return
    if _AGENT_RUN.fullmatch(source.name):
        reading.kind = Kind.AGENT
    if dig(reading.input, "init_state"):
        reading.input = None
    if isinstance(reading.output, str) and _REPR.match(reading.output):
        reading.output = None


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("openinference.instrumentation.llama_index",))
