"""Running a recorded model call again, with changes."""

import asyncio
from collections.abc import Coroutine
from dataclasses import replace
from typing import Any, get_args

from fastapi import Request, Response
from pydantic import ValidationError
from starlette.datastructures import ImmutableMultiDict

from spanfold.access.keys import Access
from spanfold.api.access import App, Caller
from spanfold.dashboard.forms import Form, filled, in_a_line, is_scripted, mistakes
from spanfold.dashboard.pages import page_router
from spanfold.dashboard.rendering import render
from spanfold.errors import InvalidError, NotFoundError
from spanfold.features import Features
from spanfold.mapping.content.json_values import decode_json, to_text
from spanfold.mapping.scalars import as_dict, dig, first_of
from spanfold.model.message import Message
from spanfold.model.provider import PROVIDERS
from spanfold.model.trace import LlmCallRecord
from spanfold.providers.shapes import Answer, Effort, ModelChoice, Prompt, Sampling

router = page_router()

_ROLES = ("system", "developer", "user", "assistant")
_SENT = {
    "temperature", "max_tokens", "max_output_tokens", "max_completion_tokens", "stop", "stream",
    "response_format",
    "reasoning_effort",
}  # fmt: skip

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
        "reasoning": effort
        if (effort := dig(original.parameters, "reasoning_effort")) in get_args(Effort)
        else None,
        "json_mode": _answer_schema(original) is not None,
        "sampling": to_text(sampling) if (sampling := _sampling(original)) else None,
    }
    messages = [(str(index), message) for index, message in enumerate(original.rendered_input or [])]
    return render(
        request, "playground", **values, choice=choice, messages=messages or [("", Message("user"))]
    )


@router.post("/playground")
async def run_prompt(
    request: Request, app: App, viewer: Caller, trace: str, call: str, form: Form
) -> Response:
    values = await asyncio.to_thread(_values, app, viewer, trace, call)
    edited = _edited(form, values["original"].rendered_input or [])
    schema = _answer_schema(values["original"]) or {} if form.get("json_mode") else None
    try:
        prompt = Prompt(
            filled(ModelChoice, form.items()), [message for _, message in edited], values["tools"], schema
        )
        values["answer"] = await _unless_they_leave(request, app.playground.run(viewer, prompt))
    except ValidationError as invalid:
        if is_scripted(request):
            raise
        values["problem"] = in_a_line(mistakes(invalid))
    except InvalidError as error:
        values["problem"] = str(error)
    choice = {name: form.get(name) for name in (*ModelChoice.model_fields, "json_mode")}
    return await asyncio.to_thread(render, request, "playground", **values, choice=choice, messages=edited)


async def _unless_they_leave(request: Request, asking: Coroutine[Any, Any, Answer]) -> Answer:
    """The form has been read, so all that can still come from the browser is its leaving."""
    answer, leaving = asyncio.create_task(asking), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise InvalidError("Cancelled.")
        return answer.result()
    finally:
        answer.cancel()
        leaving.cancel()


def _answer_schema(call: LlmCallRecord) -> dict[str, Any] | None:
    """Empty if the call asked for JSON and gave no schema."""
    stated = decode_json(dig(call.parameters, "response_format"))
    if not str(dig(stated, "type") or stated).startswith("json"):
        return None
    return as_dict(dig(stated, "json_schema", "schema") or dig(stated, "schema"))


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
        "efforts": {name: name.capitalize() for name in get_args(Effort)},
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
