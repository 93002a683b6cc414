"""Bedrock under the botocore instrumentor."""

from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    counts = reading.counts
    if "input" in counts:
        # It passes on Bedrock's count, which leaves out the cache.
        counts["input"] += counts.get("cache_read", 0) + counts.get("cache_write", 0)
        if _hides_the_cache(source, reading):
            reading.doubts += ("no_tokens",)
    if source.name == "gen_ai.tool.message":
        # The user message that follows has the same result.
        reading.input = None


def _hides_the_cache(source: Source, reading: Reading) -> bool:
    """From the reply to InvokeModel, the instrumentor takes only the tokens that were not cached."""
    is_invoked = str(source.attributes.get("rpc.method")).startswith("InvokeModel")
    can_cache = any(family in str(reading.request_model) for family in ("claude", "nova"))
    return is_invoked and can_cache and not reading.counts.keys() & {"cache_read", "cache_write"}


_TRAITS = Traits(
    signs=(Sign(scope="opentelemetry.instrumentation.botocore", value=("rpc.service", "Bedrock Runtime")),)
)
DIALECT = Dialect(
    read, scopes=("opentelemetry.instrumentation.botocore",), omits_an_empty_cache=True, traits=_TRAITS
)
