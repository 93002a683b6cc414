"""Reports a fault of ours that one record brought out."""

import logging
import traceback

logger = logging.getLogger(__name__)


def log_fault(what: str, error: Exception) -> None:
    """The error's own message is left out, since it may quote text that has not been redacted."""
    frames = "".join(traceback.format_tb(error.__traceback__, limit=-8))
    logger.error("could not %s: %s, raised at\n%s", what, type(error).__name__, frames.rstrip())
