"""API keys, and the workspace that each belongs to."""

import os
import secrets
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from spanfold.errors import StartupError, UnauthenticatedError

DEFAULT_WORKSPACE = "default"


@dataclass(frozen=True)
class FirstKey:
    secret: str
    file: Path | None
    """Where it is kept, unless the operator set it."""
    is_new: bool = False


def first_key(data_dir: Path, configured: str | None) -> FirstKey:
    """The configured key; else the one in the data folder, which the first start makes."""
    if configured:
        return FirstKey(configured, None)
    file = data_dir / "api_key"
    if file.exists():
        if not (secret := file.read_text(encoding="utf-8-sig", errors="replace").strip()):
            raise StartupError(f"the key file {file} is empty: delete it to get a new key")
        return FirstKey(secret, file)
    # The decimalai SDK warns of a key with any other prefix.
    secret = "dai_sk_" + secrets.token_hex(24)
    draft = file.with_suffix(".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        stream.write(secret + "\n")
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    return FirstKey(secret, file, is_new=True)


class Keyring:
    def __init__(self, secret: str) -> None:
        # Looking up a digest takes a time that says nothing about the key.
        self._workspaces = {_digest(secret): DEFAULT_WORKSPACE}

    def workspace_for(self, authorization: str | None) -> str:
        """Takes the value of an Authorization header."""
        scheme, _, secret = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not secret:
            raise UnauthenticatedError("no API key: send the header 'Authorization: Bearer <key>'")
        if (workspace := self._workspaces.get(_digest(secret.strip()))) is None:
            raise UnauthenticatedError("unknown API key")
        return workspace


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
