"""Text files as editors save them."""

import json

from spanfold.errors import CommandError


def read_text(data: bytes) -> str:
    """In any Unicode encoding, with any line ends."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise CommandError("not UTF-8 text: save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
