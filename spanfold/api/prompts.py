"""An agent's saved prompts."""

from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import Header, Response
from pydantic import Field

from spanfold.api.access import AgentInPath, App, ToManage, ToReadSetup, ToRunAgent, api_router
from spanfold.model.prompt import MAX_PROMPT_CHARS, NewPrompt, PromptVersion
from spanfold.model.schema import AgentName, Body
from spanfold.services.catalog import AgentSetup
from spanfold.services.prompts import agent_in, version_of

router = api_router("prompts")


class NewAgent(Body):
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
    agent = agent_in(app.catalog.of(workspace), agent_name)
    prompt = agent.served if version is None else version_of(agent, version)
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
    agent = app.prompts.serve(workspace, agent_name, served.version)
    return _reply(agent_name, agent, agent.served)


@router.post("/agents/{agent_name:text}/prompt/versions")
def save_prompt(app: App, workspace: ToManage, agent_name: AgentInPath, new: NewPrompt) -> PromptVersion:
    """Save a version, and serve it unless it is a draft."""
    return app.prompts.save(workspace, agent_name, new).prompts[-1]


@router.get("/agents/{agent_name:text}/prompt/versions")
def list_prompts(app: App, workspace: ToReadSetup, agent_name: str) -> PromptVersions:
    """Newest first."""
    agent = app.catalog.of(workspace).agents.get(agent_name, AgentSetup())
    return PromptVersions(
        agent_name, agent.served.version_number if agent.served else None, agent.prompts[::-1]
    )


def _reply(agent_name: str, agent: AgentSetup, prompt: PromptVersion | None) -> AgentPrompt:
    if not prompt:
        return AgentPrompt(agent_name)
    reply = AgentPrompt(
        agent_name, prompt.system_prompt, prompt.version_number, prompt.content_hash, prompt.label
    )
    if agent.served and agent.served is not agent.prompts[-1]:
        reply.version_mode, reply.pinned_version_number = "pinned", agent.served.version_number
    return reply
