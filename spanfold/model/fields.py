"""How a run's field is declared as a filter.

One such declaration gives the API's parameter, the SQL, the command line's option and the dashboard's chip.
"""

from dataclasses import dataclass, replace
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints


@dataclass(frozen=True)
class Filter:
    """Put it in a field's `Annotated`. Whatever is left out follows from that field."""

    name: str = ""
    """The parameter."""
    column: str = ""
    takes: Any = None
    """The type of one value."""
    match: Literal["equals", "has", "is_set"] = "equals"
    """`has` is for a list. `is_set` takes true or false."""
    prefix: str = ""
    """What the column puts before each value."""
    flag: str | None = None
    """The command line's option. Without one, it is reached through `--filter`."""
    help: str | None = None


def filters_of(shape: type) -> dict[str, Filter]:
    """By parameter, each complete."""
    found = {}
    for field, hint in get_type_hints(shape, include_extras=True).items():
        value_type, *extras = get_args(hint) if get_origin(hint) is Annotated else (hint,)
        for declared in (extra for extra in extras if isinstance(extra, Filter)):
            name = declared.name or field
            found[name] = replace(
                declared, name=name, column=declared.column or field, takes=declared.takes or value_type
            )
    return found


def is_optional_text(hint: Any) -> bool:
    kinds = get_args(hint)
    return NoneType in kinds and all(kind in (str, NoneType) or get_origin(kind) is Literal for kind in kinds)
