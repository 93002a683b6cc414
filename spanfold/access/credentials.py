"""Each key's own keys to model providers. They are stored sealed."""

import re

from spanfold.access.keys import Access, Keyring
from spanfold.access.seal import Seal
from spanfold.errors import InvalidError
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import NO_WORKSPACE, Entity

# By Spanfold's key and the provider.
CREDENTIAL = Entity("credential", str)


class Credentials:
    def __init__(self, entities: Entities, keyring: Keyring, seal: Seal) -> None:
        self._entities = entities
        self._keyring = keyring
        self._seal = seal

    def of(self, caller: Access) -> dict[str, str]:
        """By provider. One that was sealed under another first key is left out."""
        stored = self._entities.all(CREDENTIAL, NO_WORKSPACE, [caller.key.id])
        opened = {
            provider: self._seal.open(_purpose(caller), sealed) for (_, provider), sealed in stored.items()
        }
        return {provider: secret for provider, secret in opened.items() if secret}

    def set(self, caller: Access, provider: str, secret: str) -> None:
        sealed = self._seal.close(_purpose(caller), checked_secret(secret, "secret"))
        self._entities.edit(NO_WORKSPACE, lambda edit: edit.put(CREDENTIAL, provider, sealed, caller.key.id))

    def remove(self, caller: Access, provider: str) -> None:
        self._entities.edit(NO_WORKSPACE, lambda edit: edit.delete(CREDENTIAL, provider, caller.key.id))

    def purge(self, removal: Removal) -> None:
        """Takes off the disk each model key that was removed or replaced, or whose own key was revoked."""
        orphans = self._entities.all(CREDENTIAL, NO_WORKSPACE, self._keyring.revoked_ids())

        def delete_orphans(edit: Edit) -> None:
            for key_id, provider in orphans:
                edit.delete(CREDENTIAL, provider, key_id)

        self._entities.edit(NO_WORKSPACE, delete_orphans)
        self._entities.purge(CREDENTIAL, removal)


def checked_secret(secret: str, field: str) -> str:
    if not re.fullmatch(r"[!-~]{1,4096}", secret):
        raise InvalidError("a model key is printable ASCII with no spaces", "body", field)
    return secret


def _purpose(caller: Access) -> str:
    return f"credential {caller.key.id}"
