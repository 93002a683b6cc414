"""Things that people may name by their id or by their name."""

from typing import Protocol, TypeVar

from spanfold.errors import ConflictError, NotFoundError


class _HasName(Protocol):
    id: str
    name: str


_Named = TypeVar("_Named", bound=_HasName)


def one_named(every: list[_Named], id_or_name: str, kind: str) -> _Named:
    found = [each for each in every if each.id == id_or_name] or [
        each for each in every if each.name == id_or_name
    ]
    if not found:
        raise NotFoundError(f"no such {kind}")
    if found[1:]:
        raise ConflictError(f"more than one {kind} has that name: give its id")
    return found[0]
