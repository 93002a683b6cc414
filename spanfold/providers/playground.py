"""Running a prompt with the caller's own model key."""

from spanfold.access.credentials import Credentials
from spanfold.access.keys import Access
from spanfold.errors import InvalidError
from spanfold.model.provider import PROVIDERS, Provider
from spanfold.providers.ask import ask
from spanfold.providers.shapes import Answer, Prompt


class Playground:
    def __init__(self, credentials: Credentials, urls: dict[Provider, str]) -> None:
        self._credentials = credentials
        self.urls = urls

    def run(self, caller: Access, prompt: Prompt) -> Answer:
        provider = prompt.choice.provider
        if not (secret := self._credentials.of(caller).get(provider)):
            raise InvalidError(
                f"You have no {PROVIDERS[provider]} key. Add one under Settings, Model credentials."
            )
        return ask(self.urls[provider], secret, prompt)
