"""An agent's saved prompts."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Header, Response
from pydantic import Field

from spanfold.api.access import AgentInPath, App, ToManage, ToReadSetup, ToRunAgent, api_router
from spanfold.catalog.shapes import MAX_PROMPT_CHARS, NewPrompt, PromptVersion
from spanfold.catalog.stored import Agent
from spanfold.model.schema import AgentName, Body, SdkBody

router = api_router("prompts")


class NewAgent(SdkBody):
    agent_name: AgentName
    system_prompt: str | None = Field(default=None, max_length=MAX_PROMPT_CHARS)


class Served(Body):
    version: int


@dataclass
class CreatedAgent:
    agent_name: str


@dataclass
class AgentPrompt:
    agent_name: str
    system_prompt: str | None = None
    version_number: int | None = None
    content_hash: str | None = None
    label: str | None = None
    version_mode: Literal["latest", "pinned"] = "latest"
    pinned_version_number: int | None = None


@dataclass
class PromptVersions:
    agent_name: str
    served_version: int | None
    versions: list[PromptVersion]


@router.post("/agents")
def create_agent(app: App, workspace: ToRunAgent, new: NewAgent) -> CreatedAgent:
    """`agent_config()` calls this for an agent that it does not find. Saving a prompt makes one too."""
    app.prompts.create_agent(workspace, new.agent_name, new.system_prompt)
    return CreatedAgent(new.agent_name)


@router.get(
    "/agents/{agent_name:text}/prompt",
    response_model=AgentPrompt,
    responses={304: {"description": "Unchanged."}},
)
def get_prompt(
    app: App,
    workspace: ToReadSetup,
    agent_name: str,
    response: Response,
    version: int | None = None,
    if_none_match: Annotated[str, Header(description="The ETag or the `content_hash` that you have.")] = "",
) -> AgentPrompt | Response:
    """The version being served, or the one asked for. `system_prompt` is null if there is none."""
    agent, prompt = app.prompts.get(workspace, agent_name, version)
    if prompt:
        # Two versions can have one text, and a run must record the right number.
        tag = f'"{prompt.content_hash}-{prompt.version_number}"'
        if {tag.strip('"'), prompt.content_hash} & {each.strip(' W/"') for each in if_none_match.split(",")}:
            return Response(status_code=304, headers={"ETag": tag})
        response.headers["ETag"] = tag
    return _reply(agent_name, agent, prompt)


@router.put("/agents/{agent_name:text}/prompt")
def serve_prompt(app: App, workspace: ToManage, agent_name: str, served: Served) -> AgentPrompt:
    """Serve a saved version: a draft, or an earlier one."""
    return _reply(agent_name, *app.prompts.serve(workspace, agent_name, served.version))


@router.post("/agents/{agent_name:text}/prompt/versions")
def save_prompt(app: App, workspace: ToManage, agent_name: AgentInPath, new: NewPrompt) -> PromptVersion:
    """Save a version, and serve it unless it is a draft."""
    return app.prompts.save(workspace, agent_name, new)


@router.get("/agents/{agent_name:text}/prompt/versions")
def list_prompts(app: App, workspace: ToReadSetup, agent_name: str) -> PromptVersions:
    """Newest first."""
    versions, served = app.prompts.versions(workspace, agent_name)
    return PromptVersions(agent_name, served, versions)


def _reply(agent_name: str, agent: Agent, prompt: PromptVersion | None) -> AgentPrompt:
    if not prompt:
        return AgentPrompt(agent_name)
    reply = AgentPrompt(
        agent_name, prompt.system_prompt, prompt.version_number, prompt.content_hash, prompt.label
    )
    if agent.served_version not in (None, agent.newest_version):
        reply.version_mode, reply.pinned_version_number = "pinned", agent.served_version
    return reply
