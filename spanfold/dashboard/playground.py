"""Running a recorded model call again, with changes."""

from dataclasses import replace
from typing import Any

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict

from spanfold.access.keys import Access
from spanfold.api.access import App, Caller
from spanfold.dashboard.pages import Form, filled, page_router
from spanfold.dashboard.rendering import render
from spanfold.errors import InvalidError, NotFoundError
from spanfold.features import Features
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import first_of
from spanfold.model.message import Message
from spanfold.model.provider import PROVIDERS
from spanfold.model.schema import mistakes_in_words
from spanfold.model.trace import LlmCallRecord
from spanfold.providers.shapes import ModelChoice, Prompt, Sampling

router = page_router()

_ROLES = ("system", "developer", "user", "assistant")
_SENT = {"temperature", "max_tokens", "max_output_tokens", "max_completion_tokens", "stop", "stream"}

_Edited = list[tuple[str, Message]]
"""Each with its place among the recorded messages, or an empty text for a new one."""


@router.get("/playground")
def playground_page(request: Request, app: App, viewer: Caller, trace: str, call: str) -> Response:
    values = _values(app, viewer, trace, call)
    original: LlmCallRecord = values["original"]
    choice = {
        "provider": original.provider if original.provider in PROVIDERS else "openai",
        "model": original.request_model or original.model_name,
        "temperature": original.temperature,
        "max_tokens": original.max_output_tokens,
        "sampling": to_text(sampling) if (sampling := _sampling(original)) else None,
    }
    messages = [(str(index), message) for index, message in enumerate(original.rendered_input or [])]
    return render(
        request, "playground", **values, choice=choice, messages=messages or [("", Message("user"))]
    )


@router.post("/playground")
def run_prompt(request: Request, app: App, viewer: Caller, trace: str, call: str, form: Form) -> Response:
    values = _values(app, viewer, trace, call)
    edited = _edited(form, values["original"].rendered_input or [])
    try:
        prompt = Prompt(
            filled(ModelChoice, form.items()), [message for _, message in edited], values["tools"]
        )
        values["answer"] = app.playground.run(viewer, prompt)
    except ValidationError as invalid:
        values["problem"] = mistakes_in_words(invalid.errors())
    except InvalidError as error:
        values["problem"] = str(error)
    choice = {name: form.get(name) for name in ModelChoice.model_fields}
    return render(request, "playground", **values, choice=choice, messages=edited)


def _values(app: Features, viewer: Access, trace_id: str, call_id: str) -> dict[str, Any]:
    step = app.runs.step(viewer.workspace, trace_id, None, call_id)
    if not step.call or step.call.operation != "chat":
        raise NotFoundError("only a chat call can be run again")
    called = {request.name for message in step.call.rendered_input or () for request in message.tool_calls}
    return {
        "trace_id": trace_id,
        "original": step.call,
        "tools": step.tools,
        "unsent": sorted((step.call.parameters or {}).keys() - _SENT - Sampling.model_fields.keys()),
        "undefined": sorted(called - {tool.name for tool in step.tools}),
        "providers": PROVIDERS,
        "saved": set(app.credentials.of(viewer)),
        "roles": _ROLES,
        "answer": None,
        "problem": None,
    }


def _sampling(call: LlmCallRecord) -> dict[str, Any]:
    recorded = call.parameters or {}
    stop = decode_json(first_of(recorded, "stop_sequences", "stop"))
    recorded = recorded | {"stop_sequences": [stop] if isinstance(stop, str) else stop or None}
    return {name: recorded[name] for name in Sampling.model_fields if recorded.get(name) is not None}


def _edited(form: ImmutableMultiDict[str, str], recorded: list[Message]) -> _Edited:
    """Only text comes from the form. A message's images and tool calls come from the trace."""
    by_place = {str(index): message for index, message in enumerate(recorded)}
    return [
        (place, replace(by_place.get(place) or Message(role if role in _ROLES else "user"), content=content))
        for place, role, content in zip(*map(form.getlist, ("place", "role", "content")), strict=False)
    ]
