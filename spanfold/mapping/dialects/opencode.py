"""opencode: the Vercel AI SDK's spans among hundreds of its own. A server's prompts share one trace."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_ASIDES = ("SessionPrompt.ensureTitle", "Tool.execute")


def read(source: Source, reading: Reading) -> None:
    # Every step has the same function id, which names no agent.
    reading.agent_name = None
    reading.play(splits="by_span", is_aside=source.name in _ASIDES)
    if source.name == "SessionPrompt.prompt":
        reading.kind = Kind.AGENT
        reading.play(begins="surely", ends_with_last_call=True)
    elif reading.kind is Kind.AGENT:
        reading.kind, reading.input, reading.output = Kind.OTHER, None, None
    # Its own spans fail on optional files and plugins. A failure that matters is on a call or a tool too.
    reading.is_control_flow = reading.kind is Kind.OTHER
    if reading.kind is Kind.TOOL and isinstance(text := dig(reading.output, "output"), str):
        # A command counts as a success for opencode if it could be started.
        if type(code := dig(reading.output, "metadata", "exit")) is int and code:
            reading.failed, reading.error = True, f"Exit code {code}"
        reading.output = text


_TRAITS = Traits(
    namespaces=("opencode",),
    own_scopes=("opencode",),
    signs=(
        Sign(
            scope="opencode",
            value=("ai.telemetry.functionId", r"session\.llm"),
            name=r"SessionPrompt\.\w+|Tool\.(execute|assertExternalDirectory)",
        ),
    ),
)
DIALECT = Dialect(read, scopes=("opencode",), traits=_TRAITS)
