"""What was sent, as it is shown: JSON that is only indented, and Markdown that can do no harm."""

import re
from typing import Any

from markdown_it import MarkdownIt
from markupsafe import Markup

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.media import json_without_media
from spanfold.otlp.as_written import kept_as_written, write_as_written

_SHOWN_CHARS = 200_000
# Rendering takes about a millisecond for each kilobyte.
_MAX_MARKDOWN_CHARS = 30_000
_HAS_MARKDOWN = re.compile(r"^(?:#{1,6} |[-*] |\d+\. |> |```|\|.*\|)|\*\*\S|`[^`\n]+`|\]\(", re.MULTILINE)
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)


class _SafeMarkdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return bool(_SAFE_LINK.match(url))


# This preset escapes HTML. An image would be fetched, and a link's definition would vanish.
_MARKDOWN = _SafeMarkdown("js-default", {"breaks": True}).disable(
    ["image", "reference", "entity", "lheading", "code"]
)


def pretty(value: Any) -> str:
    """Text as it is, and JSON indented."""
    with kept_as_written():
        if isinstance(value, str) and isinstance(decoded := decode_json(value), dict | list):
            value = decoded
    if not isinstance(value, str):
        value = json_without_media(write_as_written(value, ""))
    rest = len(value) - _SHOWN_CHARS
    return (
        value if rest <= 0 else f"{value[:_SHOWN_CHARS]}\n… and {rest:,} more characters, which the API has"
    )


def markdown(text: str) -> Markup | None:
    """None for a text that has no Markdown, or is too long."""
    if len(text) > _MAX_MARKDOWN_CHARS or not _HAS_MARKDOWN.search(text):
        return None
    tokens = _MARKDOWN.parse(text)
    for token in (each for block in tokens for each in (block, *(block.children or ()))):
        # The page's policy forbids the style by which a table's column is aligned.
        token.attrs.pop("style", None)
        if token.type == "link_open":
            token.attrs |= {"rel": "noopener noreferrer", "target": "_blank", "title": token.attrs["href"]}
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def gist(error: str) -> str:
    """An error in one line. Python's tracebacks say it last."""
    lines = [line for line in error.splitlines() if line.strip()] or [""]
    return lines[-1 if lines[0].startswith("Traceback") else 0].strip()[:300]
