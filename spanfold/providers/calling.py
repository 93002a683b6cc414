"""A prompt and its answer in the terms of Pydantic AI, whose clients keep up with the providers."""

import time
from base64 import b64decode
from collections.abc import Iterator
from itertools import groupby
from types import ModuleType
from typing import Any, cast

import httpx2
from pydantic_ai import messages as parts
from pydantic_ai import tools
from pydantic_ai.direct import model_request
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.scalars import as_dict, as_label
from spanfold.model.message import Message, ToolRequest
from spanfold.providers.shapes import Answer, Plan, Prompt


async def call(provider: ModuleType, url: str, secret: str, prompt: Prompt) -> Answer:
    """`provider` is one of this package's modules. Raises whatever its client raises."""
    choice, began = prompt.choice, time.monotonic()
    stated = choice.sampling.model_dump() | {
        "temperature": choice.temperature,
        "max_tokens": choice.max_tokens,
    }
    stated["thinking"] = choice.reasoning and choice.reasoning != "none" and choice.reasoning
    plan = Plan(
        {name: value for name, value in stated.items() if value is not None} | {"max_retries": 0},
        prompt.answer_schema,
    )

    async def at_the_operators_address(request: httpx2.Request) -> None:
        """That address has the API's version in it already."""
        request.url = httpx2.URL(
            url + str(request.url).removeprefix(str(httpx2.URL(url))).removeprefix(provider.VERSION_IN_PATH)
        )

    async with httpx2.AsyncClient(timeout=None, event_hooks={"request": [at_the_operators_address]}) as http:
        model = provider.prepare(url, secret, http, prompt, plan)
        response = await model_request(
            model,
            _history(prompt.messages),
            model_settings=cast(ModelSettings, plan.settings),
            model_request_parameters=_parameters(prompt, plan.answer_schema),
            instrument=False,
        )
    details, usage = response.provider_details or {}, response.usage
    requests = [
        ToolRequest(each.tool_call_id, each.tool_name, decode_json(each.args)) for each in response.tool_calls
    ]
    return Answer(
        Message(
            "assistant",
            response.text or as_label(details.get("refusal")),
            requests,
            reasoning=response.thinking,
        ),
        as_label(details.get("finish_reason") or details.get("block_reason") or response.finish_reason),
        usage.input_tokens or None,
        usage.output_tokens or None,
        round((time.monotonic() - began) * 1000),
        plan.notes,
    )


def _parameters(prompt: Prompt, schema: dict[str, Any] | None) -> ModelRequestParameters:
    offered = [
        tools.ToolDefinition(
            name=tool.name,
            description=tool.description or None,
            parameters_json_schema=tool.parameters,
            strict=False,
        )
        for tool in prompt.tools
    ]
    if schema is None:
        return ModelRequestParameters(function_tools=offered)
    return ModelRequestParameters(
        function_tools=offered,
        output_mode="native" if schema else "prompted",
        output_object=OutputObjectDefinition(schema or {"type": "object"}, "answer"),
        # The prompt is sent as it was written.
        prompted_output_template=False,
    )


def _history(messages: list[Message]) -> list[parts.ModelMessage]:
    return [
        parts.ModelResponse([part for each in turn for part in _said(each)])
        if is_models
        else parts.ModelRequest([*map(_sent, turn)])
        for is_models, turn in groupby(messages, lambda message: message.role == "assistant")
    ]


def _said(message: Message) -> Iterator[parts.ModelResponsePart]:
    if message.content:
        yield parts.TextPart(message.content)
    for request in message.tool_calls:
        yield parts.ToolCallPart(request.name, as_dict(decode_json(request.arguments)), request.id or "")


def _sent(message: Message) -> parts.ModelRequestPart:
    text = message.content or ""
    if message.role in ("system", "developer"):
        return parts.SystemPromptPart(text)
    images = [
        parts.BinaryContent(b64decode(each.data or ""), media_type=each.image_type) for each in message.media
    ]
    content: Any = [*filter(None, [text]), *images] if images else text
    if message.role == "tool":
        return parts.ToolReturnPart(message.name or "", content, message.tool_call_id or "")
    return parts.UserPromptPart(content)
