"""Bedrock under the botocore instrumentor."""

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    counts = reading.counts
    if "input" in counts:
        # It passes on Bedrock's count, which leaves out the cache.
        counts["input"] += counts.get("cache_read", 0) + counts.get("cache_write", 0)
    if source.name == "gen_ai.tool.message":
        # The user message that follows has the same result.
        reading.input = None


DIALECT = Dialect(Layer.LIBRARY, read, scopes=("opentelemetry.instrumentation.botocore",))
