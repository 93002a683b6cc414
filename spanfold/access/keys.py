"""Which key may do what, and in which workspace."""

import math
import re
import secrets
import time
from base64 import b64decode
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from datetime import datetime
from functools import partial
from hashlib import sha256
from threading import Lock
from typing import NamedTuple, TypeVar
from urllib.parse import unquote

from spanfold.access.shapes import DEFAULT_WORKSPACE, CreatedKey, Key, NewKey, Scope
from spanfold.config.first_key import new_secret
from spanfold.config.intervals import INTERVALS
from spanfold.errors import ForbiddenError, NotFoundError, UnauthenticatedError, UnavailableError
from spanfold.model.record import to_micros
from spanfold.storage.entities.cache import Cache
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import NO_WORKSPACE, Entity

_Value = TypeVar("_Value")
# A key is stored under the digest of its secret.
KEY = Entity("key", Key, is_cached=True)
# A sign-out is stored under the sign-in's id, and holds the time at which that was ended.
SIGN_OUT = Entity("sign-out", datetime, is_cached=True)
_SALT = Entity("salt", str)
_WIDER = {"ingest": ("agent",), "feedback": ("ingest", "agent")}
_AFTER_THE_SCHEME = re.compile(" |%20")
_FIRST_KEY = Key(
    id="first", name="", hint="", scopes=["admin"], workspaces=[DEFAULT_WORKSPACE], created_at=None
)


class Access(NamedTuple):
    key: Key
    workspace: str

    def can(self, scope: Scope) -> bool:
        return not {scope, "admin", *_WIDER.get(scope, ())}.isdisjoint(self.key.scopes)

    def require(self, *scopes: Scope) -> str:
        """Returns the workspace."""
        for scope in scopes:
            if not self.can(scope):
                raise ForbiddenError(f"this needs a key with the scope '{scope}'")
        return self.workspace

    @property
    def name(self) -> str:
        return self.key.name or ("the first key" if self.is_operator else self.key.id)

    @property
    def is_operator(self) -> bool:
        return self.key is _FIRST_KEY

    def manages(self, workspaces: list[str]) -> bool:
        """The first key is the operator's, and so can hand out keys to any workspace."""
        return self.is_operator or set(workspaces) <= set(self.key.workspaces)


class Keyring:
    def __init__(self, entities: Entities, first_secret: str) -> None:
        self._entities = entities
        self._first_digest = digest_of(first_secret)
        self._current_until = math.inf
        self._cache, self._lock = Cache(entities, [KEY, SIGN_OUT], self._load, 1), Lock()
        self._refresh()

    def follow_the_others(self) -> None:
        """On a shared store, every server must call this several times in `INTERVALS.fresh`."""
        began = time.monotonic()
        self._entities.follow_the_others()
        self._refresh()
        self._current_until = began + INTERVALS.fresh

    def access(self, headers: Mapping[str, str], workspace: str | None = None) -> Access:
        """Takes HTTP headers or gRPC metadata, by their names in lower case. Does no I/O."""
        # Looking up a digest takes a time that says nothing about the key.
        digests = [digest_of(secret) for secret in offered_secrets(headers)]
        if not digests:
            raise UnauthenticatedError("no API key: send the header 'Authorization: Bearer <key>'")
        known = (digest for digest in digests if digest == self._first_digest or digest in self._keys)
        access = self.access_by_digest(next(known, digests[0]), workspace or headers.get("x-workspace-id"))
        if (origins := access.key.origins) and headers.get("origin") not in origins:
            raise ForbiddenError("this key works only from the web pages that it names as its origins")
        return access

    def key_in(self, headers: Mapping[str, str]) -> Key | None:
        """Finds the key even if it is revoked, or may not do what was asked."""
        digests = map(digest_of, offered_secrets(headers))
        keys = (_FIRST_KEY if digest == self._first_digest else self._keys.get(digest) for digest in digests)
        return next(filter(None, keys), None)

    def name_of(self, key_id: str) -> str | None:
        keys = (key for key in (_FIRST_KEY, *self._keys.values()) if key.id == key_id)
        return next((Access(key, NO_WORKSPACE).name for key in keys), None)

    def is_an_origin(self, origin: str) -> bool:
        """Says whether any working key allows this origin, since a browser asks before it sends its key."""
        return any(origin in key.origins and not key.revoked_at for key in self._keys.values())

    def access_by_digest(self, digest: str, workspace: str | None) -> Access:
        key = _FIRST_KEY if digest == self._first_digest else self._keys.get(digest)
        if key is None and time.monotonic() > self._current_until:
            # Another server may have made the key since, and a sender drops a batch that gets a 401.
            raise UnavailableError("this key cannot be checked just now; try again")
        if key is None:
            raise UnauthenticatedError("unknown API key")
        if key.revoked_at:
            raise UnauthenticatedError("this API key has been revoked")
        if workspace and workspace not in key.workspaces:
            raise ForbiddenError("this key may not use the workspace in X-Workspace-Id")
        return Access(key, workspace or key.workspaces[0])

    def workspaces_in_view(self, key: Key) -> list[str]:
        """In the dashboard the first key also sees each workspace that has a key, since it can make those."""
        others = (
            {name for each in self._keys.values() for name in each.workspaces} if key is _FIRST_KEY else set()
        )
        return [*key.workspaces, *sorted(others.difference(key.workspaces))]

    def access_in_view(self, digest: str, workspace: str | None) -> Access:
        key = self.access_by_digest(digest, None).key
        if workspace and workspace not in self.workspaces_in_view(key):
            raise ForbiddenError("this key may not use that workspace")
        return Access(key, workspace or key.workspaces[0])

    def create(self, by: Access, new: NewKey) -> CreatedKey:
        workspaces = list(dict.fromkeys(new.workspaces)) or [by.workspace]
        if not by.manages(workspaces):
            raise ForbiddenError(
                "only the server's first key can make keys for a workspace that is not its own"
            )
        secret = new_secret()

        def add(edit: Edit) -> Key:
            key = Key(
                id=f"key_{secrets.token_hex(6)}",
                name=new.name,
                hint=secret[-4:],
                scopes=list(dict.fromkeys(new.scopes)),
                workspaces=workspaces,
                created_at=edit.now,
                origins=list(dict.fromkeys(new.origins)),
            )
            return put_key(edit, digest_of(secret), key)

        key = self._edit(add)
        return CreatedKey(**asdict(key), key=secret)

    def end_sign_in(self, sign_in_id: str) -> None:
        self._edit(lambda edit: edit.put(SIGN_OUT, sign_in_id, edit.now))

    def revoked_ids(self) -> set[str]:
        return {key.id for key in self._keys.values() if key.revoked_at}

    def managed_by(self, by: Access) -> list[Key]:
        return [key for key in self._keys.values() if by.manages(key.workspaces)]

    def revoke(self, by: Access, key_id: str) -> Key:
        for digest, key in self._keys.items():
            if key.id == key_id and by.manages(key.workspaces):
                return self._edit(partial(revoke_key, digest, key))
        raise NotFoundError("no such key: give its id, which starts with key_")

    def _edit(self, decide: Callable[[Edit], _Value]) -> _Value:
        result = self._entities.edit(NO_WORKSPACE, decide)
        self._refresh()
        return result

    def _refresh(self) -> None:
        """Requests are checked on the event loop, which must not load. So they read what this call took."""
        # Without the lock, a slow load could put back a key that was revoked meanwhile.
        with self._lock:
            self._keys, self.ended_sign_ins = self._cache.get(NO_WORKSPACE)

    def _load(self, workspace: str) -> tuple[dict[str, Key], set[str]]:
        keys = {digest: key for (_, digest), key in self._entities.all(KEY, workspace).items()}
        return keys, {sign_in_id for _, sign_in_id in self._entities.all(SIGN_OUT, workspace)}


def put_key(edit: Edit, digest: str, key: Key) -> Key:
    edit.put(KEY, digest, key, position=to_micros(key.created_at or edit.now))
    return key


def revoke_key(digest: str, key: Key, edit: Edit) -> Key:
    key = edit.get(KEY, digest) or key
    return key if key.revoked_at else put_key(edit, digest, replace(key, revoked_at=edit.now))


def offered_secrets(headers: Mapping[str, str]) -> list[str]:
    """Returns each value that may be the key. A proxy may add a credential, so there can be several."""
    authorization = headers.get("authorization", "").strip()
    # Some exporters do not decode OTEL_EXPORTER_OTLP_HEADERS, in which the key may or may not be encoded.
    scheme, *values = _AFTER_THE_SCHEME.split(authorization, maxsplit=1)
    if values and authorization.startswith("%", len(scheme)):
        values.append(unquote(values[0]))
    bearer = values if scheme.lower() == "bearer" else []
    basic = [_password(value) for value in values] if scheme.lower() == "basic" else []
    return [secret for each in (*bearer, headers.get("x-api-key", ""), *basic) if (secret := each.strip())]


def _password(credentials: str) -> str:
    try:
        return b64decode(credentials).decode().partition(":")[2]
    except ValueError:
        return ""


def digest_of(secret: str) -> str:
    """A secret has 192 random bits, so a slow hash would add nothing."""
    return sha256(secret.encode(errors="replace")).hexdigest()


def masking_salt(entities: Entities) -> bytes:
    """The salt is in the store, so that a masked id reads the same on every server and after a restore."""

    def salt(edit: Edit) -> str:
        if not (found := edit.get(_SALT)):
            edit.put(_SALT, "", found := secrets.token_hex(32))
        return found

    return bytes.fromhex(entities.edit(NO_WORKSPACE, salt))
