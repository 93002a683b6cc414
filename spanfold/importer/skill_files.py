"""Reads `SKILL.md` files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from textwrap import dedent
from typing import Any

import yaml

from spanfold.errors import CommandError
from spanfold.importer.text_files import read_text

_SKIPPED_FOLDERS = {".git", ".venv", "node_modules"}
# Linters and licence tools put a comment first.
_OPENING = re.compile(r"\s*(?:(?><!--.*?-->)\s*)*---[ \t]*\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_KEY = re.compile(r"""^["']?([\w-]+)["']?[ \t]*:[ \t]*""", re.MULTILINE)
_QUOTED_OR_BLOCK = re.compile(
    r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')\s*(?:#.*)?\s*$|[|>][+\-\d]*[ \t]*(?:#[^\n]*)?\n""", re.DOTALL
)


def skill_files(folder: Path) -> Iterator[Path]:
    """Each skill's own folders hold its resources, and are not searched for more skills."""
    seen = set()
    for place, folders, files in os.walk(folder, followlinks=True):
        # Installers link skills into place, and a link can lead back up.
        is_new = (real := os.path.realpath(place)) not in seen
        seen.add(real)
        found = sorted(name for name in files if name.lower() == "skill.md")
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS) if is_new and not found else []
        if found and is_new:
            yield Path(place, found[0])


def read_skill(file: Path) -> dict[str, Any]:
    """As an item for the sync route. Raises CommandError."""
    text, fields = read_text(file.read_bytes()), {}
    if opening := _OPENING.match(text):
        if not (closing := _CLOSING.search(text, opening.end())):
            raise CommandError("its front matter has no closing --- line")
        fields, text = _fields(text[opening.end() : closing.start()]), text[closing.end() :]
    if not text.strip():
        raise CommandError("it has no body")
    return {
        "name": _value(fields, "name") or file.absolute().resolve().parent.name,
        "description": _description(fields),
        "frontmatter": {key: _value(fields, key) for key in ("invocation", "disable-model-invocation")},
        "body_markdown": text,
    }


def _fields(front_matter: str) -> dict[str, str]:
    """Each top-level key's text. Broken YAML under a key that we do not read must not cost the skill."""
    _, *parts = _KEY.split(dedent(front_matter))
    return {key.lower(): text for key, text in zip(parts[::2], parts[1::2], strict=True)}


def _description(fields: dict[str, str]) -> str:
    """Unquoted prose often has a colon or a #, which YAML would refuse or cut at."""
    text = fields.get("description", "")
    if _QUOTED_OR_BLOCK.match(text.lstrip()):
        return _value(fields, "description")
    return "\n".join(
        line for number, line in enumerate(text.split("\n")) if not (number and line.startswith("#"))
    )


def _value(fields: dict[str, str], key: str) -> str:
    try:
        # This loader makes nothing but text, so that a name such as 2024 or `no` stays as it is written.
        value = yaml.load(f"{key}: {fields.get(key, '')}", yaml.BaseLoader)[key]
    except yaml.YAMLError as error:
        raise CommandError(f"its {key} is not valid YAML: {getattr(error, 'problem', error)}") from None
    if not isinstance(value, str):
        raise CommandError(f"its {key} is not text")
    return value.strip()
