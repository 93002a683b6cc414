"""AgentOps with the OpenAI Agents SDK. The rest of its spans is read as any unknown emitter's are."""

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source


def read(source: Source, reading: Reading) -> None:
    reading.session_id = reading.session_id or source.attributes.get("group.id")


DIALECT = Dialect(Layer.DECLARED, read, markers=("workflow.step.type",))
