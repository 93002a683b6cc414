"""Failures with a message that is meant for the user."""


class StartupError(Exception):
    """The server cannot start. The message is one line that names the cause and the fix."""


class RefusalError(Exception):
    """A request is refused as a whole."""


class BadDataError(RefusalError):
    """The body cannot be decoded. Sending it again cannot help."""


class TooLargeError(RefusalError):
    """The request is past a stated limit."""


class UnsupportedEncodingError(RefusalError):
    """The content type or the compression is not one that we read."""


class UnauthenticatedError(RefusalError):
    """The key is missing or unknown."""


class UnavailableError(RefusalError):
    """We are overloaded or the store failed. The same request may succeed later."""
