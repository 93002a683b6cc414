"""BeeAI under OpenInference, which makes a span of the same kind for each event within a step."""

from spanfold.mapping.content.envelopes import only
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    if "metadata.path" in source.attributes:
        reading.kind, reading.agent_name, reading.counts = Kind.OTHER, None, {}
        reading.input = reading.output = None
    elif reading.kind is Kind.TOOL and isinstance(reading.input, dict):
        reading.input = only(
            "input", {key: value for key, value in reading.input.items() if key != "options"}
        )
    if source.failure is not None and isinstance(reading.output, str):
        # In the output's place stands the error.
        reading.error, reading.output = reading.output, None


_TRAITS = Traits(
    own_scopes=("openinference.instrumentation.beeai",),
    signs=(
        Sign(
            scope="openinference.instrumentation.beeai",
            attributes=("metadata.class_name", "metadata.trace.run_id"),
        ),
    ),
)
DIALECT = Dialect(read, scopes=("openinference.instrumentation.beeai",), traits=_TRAITS)
