"""The fields by which runs, model calls and tool steps can be grouped."""

import re
from typing import Literal, NamedTuple, Self

from spanfold.model.trace import FIELD_FILTERS

Unit = Literal["runs", "calls", "tools"]
METADATA = "metadata."
SCORE = "score."
# The first is a score's label, or else its outcome, or else its value. The others are only the one.
OF_A_SCORE = (SCORE, "score_outcome.", "score_value.")
_COMPARISON = re.compile(r"(?P<path>[^=]+?)\s*(?P<sign>[<>]=?)\s*(?P<number>-?(?:\d{1,30}\.?\d*|\.\d+))\s*")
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
        has_a_key = field.startswith((METADATA, *OF_A_SCORE)) and field.partition(".")[2] and "=" not in field
        if field in RUN_FIELDS or has_a_key:
            return cls("runs", field)
        raise ValueError(
            f"{unit} have no field {name[:100]!r}: choose from {', '.join(fields_of(unit))}, metadata.KEY "
            "or score.NAME"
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
    sign: str = "="
    """A score's value can also be compared, as with `<`."""

    @classmethod
    def read(cls, text: str) -> Self:
        if text.startswith(OF_A_SCORE) and (found := _COMPARISON.fullmatch(text)):
            return cls(Grouping.read(found["path"]), found["number"], sign=found["sign"])
        path, equals, value = text.partition("=")
        if not equals or (path.startswith(OF_A_SCORE) and path.endswith(("<", ">"))):
            raise ValueError("write it as FIELD=VALUE, FIELD!=VALUE or, for a number, as score.NAME<0.5")
        name = path.removesuffix("!")
        unit: Unit = next((unit for unit in STEP_FIELDS if name.startswith(f"{unit}.")), "runs")
        return cls(Grouping.read(name.removeprefix(f"{unit}."), unit), value, name != path)

    def __str__(self) -> str:
        return f"{self.grouping.path}{'!' * self.is_negated}{self.sign}{self.value}"


def fields_of(unit: Unit) -> list[str]:
    of_the_run = (
        f"run_{name}" if f"run_{name}" in _ALIASES and unit != "runs" else name for name in RUN_FIELDS
    )
    return list(dict.fromkeys((*STEP_FIELDS[unit], *of_the_run)))
