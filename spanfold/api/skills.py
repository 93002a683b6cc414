"""Known skills, their use, and the routing call."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Query

from spanfold.api.access import AgentInPath, App, ToManage, ToRead, ToReadSetup, ToRunAgent, api_router
from spanfold.catalog.menu_shapes import MenuRequest, Route, RouteRequest
from spanfold.catalog.skill_shapes import Skill, SkillSync, SkillVersion, SyncReport
from spanfold.model.filters import RunFilters
from spanfold.model.query import LongPaging
from spanfold.model.skill import SkillUsage

router = api_router("skills")

_WHOLE_MENU = 100


class SkillPaging(LongPaging):
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000


@dataclass
class SkillList:
    skills: list[Skill]
    total: int


@dataclass
class SkillVersions:
    versions: list[SkillVersion]


@dataclass
class UsageReport:
    skills: list[SkillUsage]


@dataclass
class SkillBody:
    name: str
    skill_id: str
    version_id: str
    version: int
    content_hash: str
    body: str
    total_chars: int
    truncated: bool


@router.post("/skills/sync")
def sync_skills(app: App, workspace: ToRunAgent, sync: SkillSync) -> SyncReport:
    """Add or update skills. A changed body is a new version."""
    return app.skills.sync(workspace, sync)


@router.post("/skills/route")
def route_skills(app: App, workspace: ToReadSetup, request: RouteRequest) -> Route:
    """The agent's skill menu for one run, ranked if more than `top_k` skills compete; and the run's arm."""
    return app.menus.route(workspace, request)


@router.get("/skills/menu")
def skill_menu(app: App, workspace: ToReadSetup, request: Annotated[MenuRequest, Query()]) -> Route:
    """The same for a run with no message to rank by: the first 100 skills by name."""
    return app.menus.route(workspace, RouteRequest(**dict(request), top_k=_WHOLE_MENU))


@router.get("/skills/analytics/usage")
def skill_usage(app: App, workspace: ToRead, filters: Annotated[RunFilters, Query()]) -> UsageReport:
    """For each skill that is known or was seen, its counts over the runs that the list would show."""
    return UsageReport(list(app.sums.skill_usage(workspace, filters).values()))


@router.get("/skills")
def list_skills(app: App, workspace: ToReadSetup, paging: Annotated[SkillPaging, Query()]) -> SkillList:
    """By name."""
    skills = list(app.served.skills(workspace).values())
    return SkillList(paging.of(skills), len(skills))


@router.get("/skills/{skill_name}")
def get_skill(app: App, workspace: ToReadSetup, skill_name: str) -> Skill:
    return app.served.skill(workspace, skill_name)


@router.get("/skills/{skill_name}/versions")
def skill_versions(app: App, workspace: ToReadSetup, skill_name: str) -> SkillVersions:
    """Newest first."""
    return SkillVersions(app.skills.versions(workspace, skill_name))


@router.get("/skills/{skill_name}/body")
def skill_body(
    app: App,
    workspace: ToReadSetup,
    skill_name: str,
    version: int | None = None,
    max_chars: Annotated[int | None, Query(ge=1)] = None,
    agent_name: str | None = None,
    routing_id: str | None = None,
) -> SkillBody:
    """What `load_skill` reads. A skill that the agent's menu or this routing leaves out gets a 404."""
    skill, found = app.menus.body_for(workspace, skill_name, version, agent_name, routing_id)
    body = found.body[:max_chars]
    return SkillBody(
        skill.name,
        skill.id,
        found.version_id,
        found.version_number,
        found.content_hash,
        body,
        len(found.body),
        body != found.body,
    )


@router.delete("/skills/{skill_name}")
def remove_skill(app: App, workspace: ToManage, skill_name: str) -> Skill:
    """It leaves every menu. Past runs keep its versions."""
    return app.skills.remove(workspace, skill_name)


@router.get("/agents/{agent_name:text}/skills")
def agent_skills(app: App, workspace: ToReadSetup, agent_name: str) -> SkillList:
    return _listed(app.served.skills_of(workspace, agent_name))


@router.post("/agents/{agent_name:text}/skills/{skill_name}")
def add_agent_skill(app: App, workspace: ToRunAgent, agent_name: AgentInPath, skill_name: str) -> SkillList:
    return _listed(app.skills.set_for_agent(workspace, agent_name, skill_name, True))


@router.delete("/agents/{agent_name:text}/skills/{skill_name}")
def remove_agent_skill(app: App, workspace: ToManage, agent_name: AgentInPath, skill_name: str) -> SkillList:
    """The SDK's start-up sync does not put it back."""
    return _listed(app.skills.set_for_agent(workspace, agent_name, skill_name, False))


def _listed(skills: list[Skill]) -> SkillList:
    return SkillList(skills, len(skills))
