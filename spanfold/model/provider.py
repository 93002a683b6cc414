"""The model providers that Spanfold can call."""

from typing import Literal

Provider = Literal["openai", "anthropic", "google"]
PROVIDERS: dict[Provider, str] = {"openai": "OpenAI", "anthropic": "Anthropic", "google": "Google"}
