"""How a workspace's own spans are to be read."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query
from pydantic import Field

from spanfold.api.access import App, ToManage, ToRead, api_router
from spanfold.catalog.mappings import Applying, StoredMapping
from spanfold.model.schema import Body, Name
from spanfold.runs.drafting.trial import MappingTrial

router = api_router("mappings")


class NewMapping(Body):
    text: str = Field(description="The mapping, in TOML.")
    name: Name | None = Field(None, description="By default the text's `name`, or else its `match.service`.")


class MappingToTry(NewMapping):
    limit: int = Field(20, ge=1, le=100, description="How many of the latest runs to try it on.")


@dataclass
class MappingList:
    mappings: list[StoredMapping]
    applying: Applying | None


@dataclass
class Suggestion:
    text: str


@router.get("/mappings")
def list_mappings(app: App, workspace: ToRead) -> MappingList:
    """`applying` is null once every stored record has been read by these mappings."""
    return MappingList(app.mappings.all(workspace), app.mappings.applying(workspace))


@router.post("/mappings")
def set_mapping(app: App, workspace: ToManage, new: NewMapping) -> StoredMapping:
    """It replaces one of the same name. New records follow it at once, and stored ones in the background."""
    return app.mappings.set(workspace, new.text, new.name)


@router.get("/mappings/suggest")
def suggest_mapping(
    app: App, workspace: ToRead, service: Annotated[str, Query(max_length=1024)]
) -> Suggestion:
    """A draft from the service's latest traces."""
    return Suggestion(app.drafts.suggest(workspace, service))


@router.post("/mappings/try")
def try_mapping(app: App, workspace: ToRead, given: MappingToTry) -> MappingTrial:
    """The latest runs as they are, and as they would be. Nothing is stored."""
    return app.drafts.try_out(workspace, given.text, given.name, given.limit)


@router.delete("/mappings/{name:text}")
def remove_mapping(app: App, workspace: ToManage, name: str) -> StoredMapping:
    """Stored records are read again without it, in the background."""
    return app.mappings.remove(workspace, name)
