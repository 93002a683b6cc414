"""The Gemini API."""

import re

from httpx2 import AsyncClient
from pydantic_ai.models import Model
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider

from spanfold.providers.shapes import Plan, Prompt

VERSION_IN_PATH = "/v1beta"


def prepare(url: str, secret: str, http: AsyncClient, prompt: Prompt, plan: Plan) -> Model:
    if prompt.tools and plan.answer_schema == {}:
        plan.answer_schema = None
        plan.notes.append("JSON mode was not sent: Gemini does not take it together with tools.")
    # The model's name is the one thing from a form that goes into the address.
    if not re.fullmatch(r"\w[\w.-]*", name := prompt.choice.model.removeprefix("models/"), re.ASCII):
        raise ValueError("a Gemini model's name has only letters, digits, dots and hyphens")
    return GoogleModel(name, provider=GoogleProvider(api_key=secret, base_url=url, http_client=http))
