"""Which key may do what, and in which workspace."""

import math
import secrets
import time
from dataclasses import asdict, replace
from hashlib import sha256
from typing import NamedTuple

from spanfold.config.first_key import new_secret
from spanfold.errors import ForbiddenError, NotFoundError, UnauthenticatedError, UnavailableError
from spanfold.model.key import DEFAULT_WORKSPACE, CreatedKey, Key, NewKey, Scope
from spanfold.model.record import from_micros
from spanfold.storage.journal import Journal

# Keys belong to no one workspace, and no workspace can have this name.
NO_WORKSPACE = ""
_FIRST_KEY = Key(
    id="first", name="", hint="", scopes=["admin"], workspaces=[DEFAULT_WORKSPACE], created_at=None
)


class Access(NamedTuple):
    key: Key
    workspace: str

    def can(self, scope: Scope) -> bool:
        return not {scope, "admin", "agent" if scope == "ingest" else scope}.isdisjoint(self.key.scopes)

    def require(self, *scopes: Scope) -> str:
        """Returns the workspace."""
        for scope in scopes:
            if not self.can(scope):
                raise ForbiddenError(f"this needs a key with the scope '{scope}'")
        return self.workspace

    @property
    def is_operator(self) -> bool:
        return self.key is _FIRST_KEY

    def manages(self, workspaces: list[str]) -> bool:
        """The first key is the operator's, and so can hand out keys to any workspace."""
        return self.is_operator or set(workspaces) <= set(self.key.workspaces)


class Keyring:
    def __init__(self, journal: Journal, first_secret: str) -> None:
        self._journal = journal
        self._first_digest = digest_of(first_secret)
        self._keys: dict[str, Key] = {}
        self.ended_sign_ins: set[str] = set()
        self.current_until = math.inf
        """By the monotonic clock. On a shared store, another server may have made a key since."""
        self.reload()

    def reload(self) -> None:
        keys: dict[str, Key] = {}
        with self._journal.lock:
            for digest, at_us, body in self._journal.read(NO_WORKSPACE, "key", for_writer=True):
                if not body.get("revoked"):
                    keys[digest] = Key(**body, created_at=from_micros(at_us))
                elif digest in keys and not keys[digest].revoked_at:
                    keys[digest] = replace(keys[digest], revoked_at=from_micros(at_us))
            self._keys = keys
            ended = self._journal.read(NO_WORKSPACE, "sign-out", for_writer=True)
            self.ended_sign_ins = {entry.subject for entry in ended}

    def access(self, authorization: str | None, workspace: str | None) -> Access:
        """Takes the values of the Authorization and X-Workspace-Id headers. Does no I/O."""
        scheme, _, secret = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            raise UnauthenticatedError("no API key: send the header 'Authorization: Bearer <key>'")
        # Looking up a digest takes a time that says nothing about the key.
        return self.access_by_digest(digest_of(secret.strip()), workspace)

    def access_by_digest(self, digest: str, workspace: str | None) -> Access:
        key = _FIRST_KEY if digest == self._first_digest else self._keys.get(digest)
        if key is None and time.monotonic() > self.current_until:
            # A sender drops a batch that gets a 401.
            raise UnavailableError("this key cannot be checked just now; try again")
        if key is None:
            raise UnauthenticatedError("unknown API key")
        if key.revoked_at:
            raise UnauthenticatedError("this API key has been revoked")
        if workspace and workspace not in key.workspaces:
            raise ForbiddenError("this key may not use the workspace in X-Workspace-Id")
        return Access(key, workspace or key.workspaces[0])

    def create(self, by: Access, new: NewKey) -> CreatedKey:
        workspaces = list(dict.fromkeys(new.workspaces)) or [by.workspace]
        if not by.manages(workspaces):
            raise ForbiddenError(
                "only the server's first key can make keys for a workspace that is not its own"
            )
        secret = new_secret()
        body = {
            "id": f"key_{secrets.token_hex(6)}",
            "name": new.name,
            "hint": secret[-4:],
            "scopes": list(dict.fromkeys(new.scopes)),
            "workspaces": workspaces,
        }
        self._journal.add(NO_WORKSPACE, [("key", digest_of(secret), body)])
        self.reload()
        self._journal.wait_for_the_others()
        return CreatedKey(**asdict(self._keys[digest_of(secret)]), key=secret)

    def end_sign_in(self, sign_in_id: str) -> None:
        self._journal.add(NO_WORKSPACE, [("sign-out", sign_in_id, {})])
        self.reload()

    def revoked_ids(self) -> set[str]:
        return {key.id for key in self._keys.values() if key.revoked_at}

    def managed_by(self, by: Access) -> list[Key]:
        return [key for key in self._keys.values() if by.manages(key.workspaces)]

    def revoke(self, by: Access, key_id: str) -> Key:
        for digest, key in self._keys.items():
            if key.id == key_id and by.manages(key.workspaces):
                self._journal.add(NO_WORKSPACE, [("key", digest, {"revoked": True})])
                self.reload()
                self._journal.wait_for_the_others()
                return self._keys[digest]
        raise NotFoundError("no such key: give its id, which starts with key_")


def digest_of(secret: str) -> str:
    """A secret has 192 random bits, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def masking_salt(journal: Journal) -> bytes:
    """Kept in the store, so that a masked id reads the same on every server and after a restore."""
    if not journal.read(NO_WORKSPACE, "salt"):
        journal.add(NO_WORKSPACE, [("salt", "", {"hex": secrets.token_hex(32)})])
        # Of those that servers made at the same moment, the first counts.
        journal.wait_for_the_others()
    return bytes.fromhex(journal.read(NO_WORKSPACE, "salt")[0].body["hex"])
