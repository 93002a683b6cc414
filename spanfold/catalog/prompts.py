"""Saving an agent's prompts, and choosing which is served."""

from typing import NamedTuple

from spanfold.catalog.served import Served
from spanfold.catalog.shapes import NewPrompt, PromptVersion
from spanfold.catalog.stored import AGENT, PROMPT_VERSION, Agent, add_prompt, change_agent
from spanfold.errors import ConflictError, NotFoundError
from spanfold.storage.entities.editing import Edit, Entities


class AgentsPrompt(NamedTuple):
    agent: Agent
    version: PromptVersion | None


class Prompts:
    def __init__(self, entities: Entities, served: Served) -> None:
        self._entities = entities
        self._served = served

    def get(self, workspace: str, agent_name: str, number: int | None = None) -> AgentsPrompt:
        """The version with that number, or else the one being served."""
        agent, served, _ = self._served.agent(workspace, agent_name)
        agent = _existing(agent, agent_name)
        return AgentsPrompt(agent, served if number is None else self.version(workspace, agent_name, number))

    def version(self, workspace: str, agent_name: str | None, number: int) -> PromptVersion:
        agent, served, _ = self._served.agent(workspace, agent_name)
        if served and served.version_number == number:
            return served
        if version := self._entities.get(PROMPT_VERSION, workspace, str(number), agent_name or ""):
            return version
        raise _no_version(agent or Agent(), number)

    def versions(self, workspace: str, agent_name: str) -> tuple[list[PromptVersion], int | None]:
        """Newest first, and the number of the one being served."""
        agent = self._served.agent(workspace, agent_name).agent or Agent()
        versions = self._entities.all(PROMPT_VERSION, workspace, [agent_name])
        return list(reversed(versions.values())), agent.served_version

    def create_agent(self, workspace: str, agent_name: str, first_prompt: str | None) -> None:
        def create(edit: Edit) -> None:
            if edit.get(AGENT, agent_name):
                raise ConflictError("an agent of that name exists")
            change_agent(edit, agent_name)
            if first_prompt:
                add_prompt(edit, agent_name, first_prompt, None, False)

        self._entities.edit(workspace, create)

    def save(self, workspace: str, agent_name: str, new: NewPrompt) -> PromptVersion:
        """The text of the newest version again makes no new one."""

        def save(edit: Edit) -> PromptVersion:
            agent = edit.get(AGENT, agent_name) or Agent()
            newest = edit.get(PROMPT_VERSION, str(agent.newest_version), agent_name)
            if not newest or newest.system_prompt != new.system_prompt:
                newest = add_prompt(edit, agent_name, new.system_prompt, new.label, draft=True)
            if not new.draft and agent.served_version != newest.version_number:
                _serve(edit, agent_name, newest.version_number)
            return newest

        return self._entities.edit(workspace, save)

    def serve(self, workspace: str, agent_name: str, number: int) -> AgentsPrompt:
        return self._entities.edit(workspace, lambda edit: _serve(edit, agent_name, number))


def _serve(edit: Edit, agent_name: str, number: int) -> AgentsPrompt:
    agent = _existing(edit.get(AGENT, agent_name), agent_name)
    if agent.running and agent.running.kind == "prompt_split":
        raise ConflictError(
            "a split decides this agent's prompt: stop it first, or save the prompt as a draft"
        )
    if not (version := edit.get(PROMPT_VERSION, str(number), agent_name)):
        raise _no_version(agent, number)
    return AgentsPrompt(change_agent(edit, agent_name, served_version=number), version)


def _existing(agent: Agent | None, agent_name: str) -> Agent:
    if not agent:
        raise NotFoundError(f"no agent named {agent_name!r} has been set up")
    return agent


def _no_version(agent: Agent, number: int) -> NotFoundError:
    return NotFoundError(f"this agent has no prompt version {number}; it has {agent.newest_version}")
