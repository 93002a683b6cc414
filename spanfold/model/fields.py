"""How a run's field is declared as a filter.

One such declaration gives the API's parameter, the SQL, the command line's option and the dashboard's chip.
"""

from dataclasses import dataclass, replace
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from pydantic import Field


@dataclass(frozen=True)
class Filter:
    """Put it in a field's `Annotated`. Whatever is left out follows from that field."""

    name: str = ""
    """The parameter."""
    column: str = ""
    takes: Any = None
    """The type of one value."""
    match: Literal["equals", "has", "has_all", "has_pair", "is_set", "at_least", "at_most"] = "equals"
    """`has` and `has_all` are for a list, and `has_pair` takes KEY=VALUE. `is_set` takes true or false."""
    prefix: str = ""
    """What the column puts before each value."""
    flag: str | None = None
    """The command line's option. Without one, it is reached through `--filter`."""
    help: str | None = None


def between(field: str, kind: type, flag: str) -> tuple[Filter, Filter]:
    """The filters `min_` and `max_` of an amount."""
    takes: Any = Annotated[kind, Field(ge=0, le=2**62)]
    return (
        Filter(
            f"min_{field}",
            takes=takes,
            match="at_least",
            flag=f"--min-{flag}",
            help=f"`{field}` is at least this.",
        ),
        Filter(
            f"max_{field}",
            takes=takes,
            match="at_most",
            flag=f"--max-{flag}",
            help=f"`{field}` is at most this.",
        ),
    )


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
