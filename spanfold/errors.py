"""Failures with a message that is meant for the user."""

CAUSE_HEADER = "Spanfold-Cause"
"""On a 503 that waiting will not mend, so that a command can say so at once."""


class StartupError(Exception):
    """The server cannot start. The message is one line that names the cause and the fix."""


class CommandError(Exception):
    """A command cannot go on. The message is one line that names the cause and the fix."""


class RefusalError(Exception):
    """A request is refused as a whole."""


class BadDataError(RefusalError):
    """The body cannot be decoded. Sending it again cannot help."""


class TooLargeError(RefusalError):
    """The request is past a stated limit."""


class TooFrequentError(RefusalError):
    """The key has used up its requests for now."""


class UnsupportedEncodingError(RefusalError):
    """The content type or the compression is not one that we read."""


class UnauthenticatedError(RefusalError):
    """The key is missing or unknown."""


class ForbiddenError(RefusalError):
    """The key is known, but lacks the scope or the workspace."""


class NotFoundError(RefusalError):
    """The workspace has no such thing."""


class ConflictError(RefusalError):
    """The request clashes with what is stored."""


class InvalidError(RefusalError):
    """One value in the request cannot be used."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message, *place)
        self.message, self.place = message, place

    def __str__(self) -> str:
        return self.message


class UnavailableError(RefusalError):
    """We are overloaded or the store failed. The same request may succeed later."""


class DiskFullError(UnavailableError):
    """Trying again helps only once someone has made room."""
