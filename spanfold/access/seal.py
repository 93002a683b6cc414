"""Encrypts and signs, under a key that comes from the server's first key and is stored nowhere."""

import hashlib
from base64 import urlsafe_b64encode
from functools import cached_property

from cryptography.fernet import Fernet, InvalidToken


class Seal:
    def __init__(self, first_secret: str) -> None:
        self._first_secret = first_secret

    def close(self, purpose: str, text: str) -> str:
        return self._cipher.encrypt(f"{purpose}\0{text}".encode()).decode().rstrip("=")

    def open(self, purpose: str, sealed: str, max_age_seconds: int | None = None) -> str | None:
        """None if it is forged, too old, meant for something else, or from under another first key."""
        try:
            plain = self._cipher.decrypt(sealed.encode() + b"=" * (-len(sealed) % 4), max_age_seconds)
        except InvalidToken:
            return None
        found, _, text = plain.decode().partition("\0")
        return text if found == purpose else None

    @cached_property
    def _cipher(self) -> Fernet:
        # An operator may choose a guessable first key, and every reader holds a cookie to try guesses on.
        key = hashlib.scrypt(self._first_secret.encode(), salt=b"spanfold seal", n=2**14, r=8, p=1, dklen=32)
        return Fernet(urlsafe_b64encode(key))
