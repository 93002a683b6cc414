"""Saving an agent's prompts, and choosing which is served."""

from spanfold.errors import ConflictError, NotFoundError
from spanfold.model.prompt import NewPrompt, PromptVersion
from spanfold.services.catalog import AgentSetup, Catalog, Setup


class Prompts:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def create_agent(self, workspace: str, agent_name: str, first_prompt: str | None) -> None:
        with self._catalog.editing(workspace) as edit:
            if agent_name in edit.setup.agents:
                raise ConflictError("an agent of that name exists")
            edit.add(agent_name, "agent created")
            if first_prompt:
                edit.add(agent_name, "prompt saved", text=first_prompt, label=None, draft=False)

    def save(self, workspace: str, agent_name: str, new: NewPrompt) -> AgentSetup:
        """The text of the newest version again makes no new one."""
        with self._catalog.editing(workspace) as edit:
            agent = edit.setup.agents.get(agent_name, AgentSetup())
            is_new = not agent.prompts or agent.prompts[-1].system_prompt != new.system_prompt
            if is_new:
                edit.add(agent_name, "prompt saved", text=new.system_prompt, label=new.label, draft=new.draft)
            elif not new.draft and agent.served is not agent.prompts[-1]:
                edit.add(agent_name, "prompt served", version=len(agent.prompts))
            if edit.entries and not new.draft:
                _refuse_during_a_split(agent)
        return edit.setup.agents[agent_name]

    def serve(self, workspace: str, agent_name: str, version: int) -> AgentSetup:
        with self._catalog.editing(workspace) as edit:
            agent = agent_in(edit.setup, agent_name)
            _refuse_during_a_split(agent)
            edit.add(agent_name, "prompt served", version=version_of(agent, version).version_number)
        return edit.setup.agents[agent_name]


def agent_in(setup: Setup, agent_name: str) -> AgentSetup:
    if agent_name not in setup.agents:
        raise NotFoundError(f"no agent named {agent_name!r} has been set up")
    return setup.agents[agent_name]


def version_of(agent: AgentSetup, number: int) -> PromptVersion:
    if not 1 <= number <= len(agent.prompts):
        raise NotFoundError(f"this agent has no prompt version {number}; it has {len(agent.prompts)}")
    return agent.prompts[number - 1]


def _refuse_during_a_split(agent: AgentSetup) -> None:
    if agent.running and agent.running.kind == "prompt_split":
        raise ConflictError(
            "a split decides this agent's prompt: stop it first, or save the prompt as a draft"
        )
