"""The fields by which runs, model calls and tool steps can be grouped."""

from typing import Literal, NamedTuple, Self

from spanfold.model.trace import FIELD_FILTERS

Unit = Literal["runs", "calls", "tools"]
METADATA = "metadata."
RUN_FIELDS = (
    *(name for name, each in FIELD_FILTERS.items() if each.match in ("equals", "has", "has_all", "is_set")),
    "eval_verdict",
    "service_name",
    "trace_id",
)
STEP_FIELDS: dict[Unit, tuple[str, ...]] = {
    "runs": (),
    "calls": ("agent_name", "model_name", "provider", "operation", "finish_reason", "status"),
    "tools": ("agent_name", "tool_name", "status"),
}
# A step has these two of its own, so its run's go by other names.
_ALIASES = {"run_agent_name": "agent_name", "run_status": "status", "tags": "tag"}


class Grouping(NamedTuple):
    unit: Unit
    """Whose field it is."""
    field: str

    @classmethod
    def read(cls, name: str, unit: Unit = "runs") -> Self:
        if name in STEP_FIELDS[unit]:
            return cls(unit, name)
        field = _ALIASES.get(name, name)
        if field in RUN_FIELDS or (field.startswith(METADATA) and field != METADATA and "=" not in field):
            return cls("runs", field)
        raise ValueError(
            f"{unit} have no field {name[:100]!r}: choose from {', '.join(fields_of(unit))} or metadata.KEY"
        )

    @property
    def overlaps(self) -> bool:
        """A run counts under each of its tags. Any other list counts once, as a whole."""
        return self.field == "tag"

    @property
    def path(self) -> str:
        return self.field if self.unit == "runs" else f"{self.unit}.{self.field}"


class Clause(NamedTuple):
    """One value of the `where` filter. An empty value stands for none."""

    grouping: Grouping
    value: str
    is_negated: bool = False

    @classmethod
    def read(cls, text: str) -> Self:
        path, equals, value = text.partition("=")
        if not equals:
            raise ValueError("write it as FIELD=VALUE or FIELD!=VALUE")
        name = path.removesuffix("!")
        unit: Unit = next((unit for unit in STEP_FIELDS if name.startswith(f"{unit}.")), "runs")
        return cls(Grouping.read(name.removeprefix(f"{unit}."), unit), value, name != path)

    def __str__(self) -> str:
        return f"{self.grouping.path}{'!' * self.is_negated}={self.value}"


def fields_of(unit: Unit) -> list[str]:
    of_the_run = (
        f"run_{name}" if f"run_{name}" in _ALIASES and unit != "runs" else name for name in RUN_FIELDS
    )
    return list(dict.fromkeys((*STEP_FIELDS[unit], *of_the_run)))
