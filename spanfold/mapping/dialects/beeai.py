"""BeeAI under OpenInference, which makes a span of the same kind for each event within a step."""

from spanfold.mapping.content.envelopes import only
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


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


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("openinference.instrumentation.beeai",))
