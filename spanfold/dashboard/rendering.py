"""Templates to pages. Every value is escaped, and no template marks one as safe."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic_core import to_json
from xxhash import xxh3_64_hexdigest

from spanfold.dashboard.conversation import as_conversation, turns
from spanfold.display import units
from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.media import json_without_media
from spanfold.model.trace import RUN_TEXT_CHARS

STATIC = Path(__file__).with_name("static")

_SHOWN_CHARS = 200_000


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    viewer = getattr(request.state, "access", None)
    text = _TEMPLATES.get_template(f"{template}.html").render(
        request=request,
        viewer=viewer,
        here=partial(_here, request),
        not_applied=getattr(request.state, "not_applied", []),
        # They name the store's disk and the destinations, which are nothing to a stranger.
        troubles=request.app.state.features.problems() if viewer else [],
        notice=request.app.state.features.remapping.notice if viewer else None,
        **values,
    )
    return HTMLResponse(text.encode(errors="replace"), status)


def path_to(kind: str, name: str, **query: Any) -> str:
    return f"/{kind}/{quote(name, safe='')}{_query(**query)}".removesuffix("?")


def _query(**parameters: Any) -> str:
    return "?" + urlencode(
        {name: value for name, value in parameters.items() if value not in (None, "")}, doseq=True
    )


def _here(request: Request, **changes: Any) -> str:
    """This page from its top, with some parameters changed."""
    kept = {
        name: request.query_params.getlist(name)
        for name in request.query_params
        if name not in ("cursor", "offset", "part")
    }
    return _query(**kept | changes)


def _pretty(value: Any) -> str:
    """Text as it is, and JSON indented."""
    if isinstance(value, str) and isinstance(decoded := decode_json(value), dict | list):
        value = decoded
    if not isinstance(value, str):
        value = json_without_media(
            to_json(value, indent=2, inf_nan_mode="strings", bytes_mode="base64").decode()
        )
    rest = len(value) - _SHOWN_CHARS
    return (
        value if rest <= 0 else f"{value[:_SHOWN_CHARS]}\n… and {rest:,} more characters, which the API has"
    )


def _moment(time: datetime) -> str:
    """In UTC. A bound in a URL may be in another zone."""
    with suppress(OverflowError):
        time = time.astimezone(UTC)
    return time.isoformat(" ")[:19]


_TEMPLATES = Environment(
    loader=PackageLoader("spanfold.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    finalize=lambda value: "—" if value is None else value,
)
_TEMPLATES.filters |= {
    "duration": units.duration,
    "dollars": units.dollars,
    "percent": units.percent,
    "number": units.count,
    "counted": units.counted,
    "pretty": _pretty,
    "moment": _moment,
    "turns": turns,
    "as_conversation": as_conversation,
}
_TEMPLATES.globals |= {
    "path_to": path_to,
    "query": _query,
    "RUN_TEXT_CHARS": RUN_TEXT_CHARS,
    # In each file's address, so that no browser keeps one from before an upgrade.
    "edition": xxh3_64_hexdigest(b"".join(file.read_bytes() for file in sorted(STATIC.iterdir()))),
}
