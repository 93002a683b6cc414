"""The key that a server starts with."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from spanfold.errors import StartupError

KEY_FILE = "api_key"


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
    file = data_dir / KEY_FILE
    if file.exists():
        if not (secret := read_key(file)):
            raise StartupError(f"the key file {file} is empty: delete it to get a new key")
        return FirstKey(secret, file)
    secret = new_secret()
    draft = file.with_suffix(".new")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
        stream.write(secret + "\n")
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    return FirstKey(secret, file, is_new=True)


def new_secret() -> str:
    # The decimalai SDK warns of a key with any other prefix.
    return "dai_sk_" + secrets.token_hex(24)


def read_key(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace").strip()
