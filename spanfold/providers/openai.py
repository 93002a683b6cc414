"""OpenAI, and any server that speaks Chat Completions."""

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from spanfold.providers.shapes import Plan, Prompt

VERSION_IN_PATH = ""


def prepare(url: str, secret: str, http: AsyncClient, prompt: Prompt, plan: Plan) -> Model:
    plan.leave_out("OpenAI does not take it", "top_k")
    provider, choice = OpenAIProvider(url, secret, http_client=http), prompt.choice
    model = OpenAIChatModel(choice.model, provider=provider)
    if choice.reasoning:
        # Unlike the general setting, this is sent for a model that the library does not know.
        plan.settings["openai_reasoning_effort"] = choice.reasoning
    if not (prompt.tools and model.profile.get("openai_chat_function_tools_require_reasoning_off")):
        return model
    if not choice.reasoning:
        plan.settings["openai_reasoning_effort"] = "none"
        plan.notes.append(
            "Reasoning was switched off: this model takes tools on Chat Completions only without it."
        )
    if plan.settings["openai_reasoning_effort"] == "none":
        return model
    plan.leave_out(
        "the Responses API does not take it",
        "seed",
        "frequency_penalty",
        "presence_penalty",
        "stop_sequences",
    )
    plan.settings["openai_store"] = False
    return OpenAIResponsesModel(choice.model, provider=provider)
