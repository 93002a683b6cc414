"""A browser's sign-in. Its token does not hold the key, since a host's cookies reach all its ports."""

from spanfold.errors import UnauthenticatedError
from spanfold.services.keys import Access, Keyring, digest_of
from spanfold.services.seal import Seal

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
        return self._token(self._first_digest, None)

    def with_key(self, secret: str) -> str:
        return self._token(digest_of(secret.strip().removeprefix("Bearer ")), None)

    def in_workspace(self, token: str, workspace: str) -> str:
        return self._token(self._read(token)[0], workspace)

    def access(self, token: str, workspace: str | None) -> Access:
        digest, chosen = self._read(token)
        return self._keyring.access_by_digest(digest, workspace or chosen)

    def _token(self, digest: str, workspace: str | None) -> str:
        chosen = self._keyring.access_by_digest(digest, workspace).require("read")
        return self._seal.close("sign-in", f"{digest} {chosen}")

    def _read(self, token: str) -> list[str]:
        if not (text := self._seal.open("sign-in", token, SIGN_IN_SECONDS)):
            raise UnauthenticatedError("this sign-in has expired: sign in again")
        return text.split(" ")
