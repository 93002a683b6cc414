"""OpenLIT follows the conventions, but for the root span that `start_trace` makes."""

from spanfold.mapping import attribute_names as names
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    if source.origin.scope == "openlit" and not source.is_log and names.OPERATION not in source.attributes:
        # It holds the result that the application set, and may sit below a web framework's span.
        reading.kind = Kind.WORKFLOW if reading.kind is Kind.OTHER else reading.kind
    elif reading.kind is Kind.TOOL and reading.input is None:
        reading.input = source.attributes.get("gen_ai.tool.args")


DIALECT = Dialect(Layer.LIBRARY, read, scopes=("openlit",))
