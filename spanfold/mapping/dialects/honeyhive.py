"""HoneyHive's traced functions. Their model calls come from other instrumentors."""

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.steps import read_step

_KIND, _INPUTS = "honeyhive_event_type", "honeyhive_inputs."


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    reading.session_id = reading.session_id or attributes.get("honeyhive.session_id")
    # Each failure is told once more by a span with this, which is no step.
    if (
        reading.kind is Kind.OTHER
        and "honeyhive_error" not in attributes
        and attributes.get(_KIND) != "model"
    ):
        sent = {
            key.removeprefix(_INPUTS): value for key, value in attributes.items() if key.startswith(_INPUTS)
        }
        produced = attributes.get("honeyhive_outputs.result")
        read_step(reading, attributes.get(_KIND), source.name, sent or None, produced)


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("honeyhive",))
