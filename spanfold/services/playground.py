"""Each key's own model credentials, and running a prompt with them."""

import re

from spanfold.errors import InvalidError
from spanfold.model.playground import PROVIDERS, Answer, Prompt, Provider
from spanfold.playground.ask import ask
from spanfold.services.keys import NO_WORKSPACE, Access, Keyring
from spanfold.services.seal import Seal
from spanfold.storage.journal import Journal
from spanfold.storage.removal import Removal

_KIND = "credential"


class Playground:
    def __init__(self, journal: Journal, keyring: Keyring, seal: Seal, urls: dict[Provider, str]) -> None:
        self._journal = journal
        self._keyring = keyring
        self._seal = seal
        self.urls = urls

    def providers_of(self, caller: Access) -> set[Provider]:
        """Those for which the caller has a credential."""
        return set(self._credentials(caller))

    def set_credential(self, caller: Access, provider: Provider, secret: str | None) -> None:
        if secret is not None and not re.fullmatch(r"[!-~]{1,4096}", secret):
            raise InvalidError("a model key is printable ASCII with no spaces")
        sealed = secret and self._seal.close(f"{_KIND} {caller.key.id}", secret)
        self._journal.add(NO_WORKSPACE, [(_KIND, caller.key.id, {provider: sealed})])

    def run(self, caller: Access, prompt: Prompt) -> Answer:
        provider = prompt.choice.provider
        if not (secret := self._credentials(caller).get(provider)):
            raise InvalidError(
                f"You have no {PROVIDERS[provider]} key. Add one under Settings, Model credentials."
            )
        return ask(self.urls[provider], secret, prompt)

    def purge(self, removal: Removal) -> None:
        """Takes off the disk each model key that was removed or replaced, or whose own key was revoked."""
        entries, revoked = self._journal.read(NO_WORKSPACE, _KIND), self._keyring.revoked_ids()
        latest = {(entry.subject, *entry.body): entry for entry in entries}
        unused = [
            entry
            for entry in entries
            if entry.subject in revoked or latest[entry.subject, *entry.body] is not entry
        ]
        self._journal.remove(removal, NO_WORKSPACE, _KIND, unused)

    def _credentials(self, caller: Access) -> dict[Provider, str]:
        entries = self._journal.read(NO_WORKSPACE, _KIND, [caller.key.id])
        latest = {provider: sealed for entry in entries for provider, sealed in entry.body.items()}
        return {
            provider: secret
            for provider in PROVIDERS
            if (secret := self._seal.open(f"{_KIND} {caller.key.id}", latest.get(provider) or ""))
        }
