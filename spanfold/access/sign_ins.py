"""A browser's sign-in. Its token does not hold the key, since a host's cookies reach all its ports."""

import secrets
from contextlib import suppress

from spanfold.access.keys import Access, Keyring, digest_of
from spanfold.access.seal import Seal
from spanfold.errors import UnauthenticatedError

SIGN_IN_SECONDS = 14 * 86_400
_TICKET_SECONDS = 86_400


class SignIns:
    def __init__(self, keyring: Keyring, seal: Seal, first_secret: str) -> None:
        self._keyring = keyring
        self._seal = seal
        self._first_digest = digest_of(first_secret)

    def ticket(self) -> str:
        """For the link that a start prints."""
        return self._seal.close("ticket", "")

    def with_ticket(self, ticket: str) -> str:
        if self._seal.open("ticket", ticket, _TICKET_SECONDS) is None:
            raise UnauthenticatedError("this link has expired, or is another server's: sign in with a key")
        return self._token(secrets.token_hex(8), self._first_digest, None)

    def with_key(self, secret: str) -> str:
        return self._token(secrets.token_hex(8), digest_of(secret.strip().removeprefix("Bearer ")), None)

    def in_workspace(self, token: str, workspace: str) -> str:
        sign_in_id, digest, _ = self._read(token)
        return self._token(sign_in_id, digest, workspace)

    def end(self, token: str) -> None:
        with suppress(UnauthenticatedError):
            self._keyring.end_sign_in(self._read(token)[0])

    def access(self, token: str, workspace: str | None) -> Access:
        _, digest, chosen = self._read(token)
        return self._keyring.access_in_view(digest, workspace or chosen)

    def _token(self, sign_in_id: str, digest: str, workspace: str | None) -> str:
        chosen = self._keyring.access_in_view(digest, workspace).require("read")
        return self._seal.close("sign-in", f"{sign_in_id} {digest} {chosen}")

    def _read(self, token: str) -> list[str]:
        parts = (self._seal.open("sign-in", token, SIGN_IN_SECONDS) or "").split()
        if not parts or parts[0] in self._keyring.ended_sign_ins:
            raise UnauthenticatedError("this sign-in has ended: sign in again")
        return parts
