"""VoltAgent. One model span covers a whole tool loop, and has only the last step's usage."""

from spanfold.mapping.attribute_meanings import by_meaning
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.unknown import counts_in, read_unknown


def read(source: Source, reading: Reading) -> None:
    attributes = source.attributes
    if attributes.get("entity.type") == "agent" and "agent.state" in attributes:
        reading.kind, reading.agent_name = Kind.AGENT, attributes.get("entity.name")
        found = by_meaning(attributes)
        reading.counts, reading.request_model = counts_in(found), found.get("model")
    read_unknown(source, reading)
    if reading.kind is Kind.CHAT:
        # The agent's span has the whole loop's.
        reading.counts = {}


DIALECT = Dialect(Layer.FRAMEWORK, read, scopes=("@voltagent/",))
