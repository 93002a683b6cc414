"""Anthropic's Messages API."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

from spanfold.providers.shapes import Plan, Prompt

VERSION_IN_PATH = "/v1"
# The API has no default.
_MAX_TOKENS = 4096


def prepare(url: str, secret: str, http: AsyncClient, prompt: Prompt, plan: Plan) -> Model:
    plan.leave_out("Anthropic does not take it", "seed", "frequency_penalty", "presence_penalty")
    if prompt.choice.reasoning not in (None, "none"):
        plan.leave_out("Claude does not take it while it reasons", "temperature", "top_p", "top_k")
    else:
        plan.settings.setdefault("max_tokens", _MAX_TOKENS)
    if "temperature" in plan.settings:
        plan.leave_out("Claude takes a temperature or top_p, and not both", "top_p")
    if plan.settings.get("temperature", 0) > 1:
        plan.settings["temperature"] = 1
        plan.notes.append("The temperature was sent as 1, the highest that Claude takes.")
    if plan.answer_schema == {}:
        plan.answer_schema = None
        plan.notes.append("JSON mode was not sent: Anthropic has it only with a schema.")
    return AnthropicModel(
        prompt.choice.model, provider=AnthropicProvider(api_key=secret, base_url=url, http_client=http)
    )
