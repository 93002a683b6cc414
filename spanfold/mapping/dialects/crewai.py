"""CrewAI under OpenInference and OpenLLMetry."""

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.scalars import dig
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits


def read(source: Source, reading: Reading) -> None:
    if reading.kind not in (Kind.AGENT, Kind.WORKFLOW):
        return
    get = source.attributes.get
    if get("crewai.task.id") or get("crewai.crew.id"):
        # OpenLLMetry says that a crew and a task are agents too.
        reading.kind, reading.agent_name = Kind.WORKFLOW, get("crewai.crew.name")
        reading.input = get("crewai.task.description") or reading.input
    elif tasks := get("crew_tasks"):
        reading.input = dig(reading.decode(tasks), 0, "description") or reading.input
    elif dig(reading.input, "agent"):
        # A task's span holds the agent's configuration as its input. The task itself is in the result.
        reading.input = dig(reading.output, "description")
    reading.output = dig(decode_json(reading.output), "raw") or reading.output


_TRAITS = Traits(
    namespaces=("crewai",),
    on_purpose=("HumanFeedbackPending",),
    signs=(
        Sign(scope="openinference.instrumentation.crewai", attributes=("crew_key", "task_key")),
        Sign(
            scope="opentelemetry.instrumentation.crewai",
            attributes=("crewai.agent.", "crewai.task.", "crewai.crew."),
        ),
    ),
)
DIALECT = Dialect(
    read,
    scopes=("openinference.instrumentation.crewai",),
    markers=("crewai.task.id", "crewai.crew.id"),
    traits=_TRAITS,
)
