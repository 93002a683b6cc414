"""What a run used, against what its manifest declares."""

import re
from typing import Any, Literal, NamedTuple

from spanfold.manifests.diff import model_of
from spanfold.manifests.shapes import Manifest
from spanfold.mapping.scalars import as_dict, first_of
from spanfold.model.message import Message
from spanfold.model.trace import LlmCallRecord, RunTrace

# A provider answers with the dated name of the model that was asked for.
_SNAPSHOT = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest)$")


class Term(NamedTuple):
    kind: Literal["Tool", "Model", "Prompt"]
    name: str
    is_declared: bool
    is_used: bool | None
    """None when the run does not show it."""


def own_calls(run: RunTrace) -> list[LlmCallRecord]:
    """Another agent in the run has a manifest of its own."""
    return [call for call in run.llm_calls if call.agent_name not in run.child_agents]


def terms(run: RunTrace, manifest: Manifest | None, first_input: list[Message]) -> list[Term]:
    """`first_input` is what the run's first model call was sent."""
    instructions = "\n".join(
        each.content or "" for each in first_input if each.role in ("system", "developer")
    )
    components = manifest.components if manifest else []
    declared: dict[str, list[dict[str, Any]]] = {
        kind: [
            each | {"schema_json": as_dict(each["schema_json"])}
            for each in components
            if each["component_type"] == kind
        ]
        for kind in ("tool", "model", "prompt")
    }
    calls = own_calls(run)
    ran = [span.tool_name for span in run.spans if span.tool_name and span.agent_name not in run.child_agents]
    used = dict.fromkeys(ran + [tool.tool_name for call in calls for tool in call.tool_calls])
    tools = dict.fromkeys(each["component_name"] for each in declared["tool"])
    found = [Term("Tool", name, name in tools, name in used) for name in used | tools]

    models = dict.fromkeys(model_of(each) or each["component_name"] for each in declared["model"])
    answered = dict.fromkeys(
        next((model for model in models if _is_model(call, model)), call.model_name) for call in calls
    )
    found += [Term("Model", name, name in models, name in answered) for name in answered | models if name]

    prompts = []
    for each in declared["prompt"]:
        text = first_of(each["schema_json"], "content", "text_preview")
        is_used = _fills(text, instructions) if instructions and isinstance(text, str) else None
        prompts.append(Term("Prompt", each["component_name"], True, is_used))
    if instructions and all(prompt.is_used is False for prompt in prompts):
        prompts.append(Term("Prompt", instructions[:120], False, True))
    return found + prompts


def _is_model(call: LlmCallRecord, declared: str) -> bool:
    names = [name.rpartition("/")[2] for name in (call.model_name, call.request_model) if name]
    return declared.rpartition("/")[2] in names + [_SNAPSHOT.sub("", name) for name in names]


def _fills(template: str, text: str) -> bool:
    """Whether the text has the template's fixed parts, in their order."""
    place = 0
    for part in re.split(r"\{\{?\s?\w+\s?\}\}?", template):
        if (place := text.find(part.strip(), place)) < 0:
            return False
    return True
