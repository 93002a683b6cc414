"""Running a prompt with the caller's own model key."""

import asyncio

from spanfold.access.credentials import Credentials
from spanfold.access.keys import Access
from spanfold.config.intervals import INTERVALS
from spanfold.errors import InvalidError
from spanfold.model.provider import PROVIDERS, Provider
from spanfold.providers.ask import ask
from spanfold.providers.shapes import Answer, Prompt

_AT_ONCE = 32


class Playground:
    def __init__(self, credentials: Credentials, urls: dict[Provider, str]) -> None:
        self._credentials = credentials
        self.urls = urls
        self._places = asyncio.Semaphore(_AT_ONCE)

    async def run(self, caller: Access, prompt: Prompt) -> Answer:
        provider = prompt.choice.provider
        if not (secret := (await asyncio.to_thread(self._credentials.of, caller)).get(provider)):
            raise InvalidError(
                f"You have no {PROVIDERS[provider]} key. Add one under Settings, Model credentials."
            )
        if self._places.locked():
            raise InvalidError("Too many Playground calls are running. Try again in a moment.")
        async with self._places:
            return await ask(self.urls[provider], secret, prompt, INTERVALS.playground_call)
