"""Templates to pages. Every value is escaped. Only `texts.markdown` gives HTML, which it has made itself."""

from contextlib import suppress
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote
from zoneinfo import ZoneInfo

from fastapi import Request
from fastapi.responses import HTMLResponse, StreamingResponse
from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from markupsafe import Markup
from more_itertools import split_after
from pydantic import TypeAdapter, ValidationError
from xxhash import xxh3_64_hexdigest

from spanfold.dashboard.conversation import as_conversation, as_documents, earlier_and_new
from spanfold.dashboard.texts import gist, markdown, pretty
from spanfold.display import units
from spanfold.display.status import status_of
from spanfold.display.steps import step_link
from spanfold.display.turns import turns
from spanfold.model.breakdown import ZoneName
from spanfold.model.doubts import in_words
from spanfold.model.filters import query_string
from spanfold.model.trace import RUN_TEXT_CHARS

_FLUSH = Markup("<!-- sent so far -->")
STATIC = Path(__file__).with_name("static")
_ZONE: TypeAdapter[str] = TypeAdapter(ZoneName)


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    text = _TEMPLATES.get_template(f"{template}.html").render(_context(request, values))
    return HTMLResponse(text.encode(errors="replace"), status)


def render_gradually(request: Request, template: str, /, **values: Any) -> StreamingResponse:
    """What the page has so far is sent wherever its template prints `flush`."""
    context = _context(request, values) | {"flush": _FLUSH}
    pieces = split_after(_TEMPLATES.get_template(f"{template}.html").generate(context), _FLUSH.__eq__)
    parts = ("".join(each).encode(errors="replace") for each in pieces)
    # Without this header, nginx would hold the parts back until the last.
    return StreamingResponse(parts, headers={"X-Accel-Buffering": "no"}, media_type="text/html")


def _context(request: Request, values: dict[str, Any]) -> dict[str, Any]:
    viewer = getattr(request.state, "access", None)
    return values | {
        "request": request,
        "viewer": viewer,
        "workspaces": workspaces_in_view(request) if viewer else [],
        "zone": ZoneInfo(values.get("zone") or zone_of(request)),
        "viewer_zone": unquote(request.cookies.get("spanfold_zone", "")),
        "here": partial(_here, request),
        "not_applied": getattr(request.state, "not_applied", []),
        # They name the store's disk and the destinations, which are nothing to a stranger.
        "troubles": request.app.state.features.problems() if viewer else [],
        "notice": request.app.state.features.remapping.notice if viewer else None,
    }


def zone_of(request: Request) -> str:
    """The page's script puts the browser's zone in a cookie."""
    try:
        return _ZONE.validate_python(unquote(request.cookies.get("spanfold_zone", "UTC")))
    except ValidationError:
        return "UTC"


def workspaces_in_view(request: Request) -> list[str]:
    names: list[str] = request.app.state.features.keyring.workspaces_in_view(request.state.access.key)
    return names


def _query(**parameters: Any) -> str:
    return "?" + query_string(parameters)


def moment(time: datetime, zone: tzinfo) -> str:
    with suppress(OverflowError):
        time = time.astimezone(zone)
    return time.isoformat(" ")[:19]


def path_to(kind: str, name: str, **query: Any) -> str:
    return f"/{kind}/{quote(name, safe='')}{_query(**query)}".removesuffix("?")


def _here(request: Request, **changes: Any) -> str:
    """This page from its top, with some parameters changed."""
    kept = {
        name: request.query_params.getlist(name)
        for name in request.query_params
        if name not in ("cursor", "trail", "offset", "part")
    }
    return _query(**kept | changes)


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
    "cost": units.cost,
    "in_words": in_words,
    "percent": units.percent,
    "number": units.count,
    "counted": units.counted,
    "signed_dollars": units.signed_dollars,
    "pretty": pretty,
    "markdown": markdown,
    "gist": gist,
    "moment": pass_context(lambda context, time: moment(time, context["zone"])),
    "earlier_and_new": earlier_and_new,
    "as_documents": as_documents,
    "turns": turns,
    "as_conversation": as_conversation,
}
_TEMPLATES.globals |= {
    "path_to": path_to,
    "level": units.level,
    "sample_in_words": units.sample_in_words,
    "in_words": units.measure_in_words,
    "query_string": query_string,
    "status_of": status_of,
    "step_link": step_link,
    "query": _query,
    "RUN_TEXT_CHARS": RUN_TEXT_CHARS,
    # In each file's address, so that no browser keeps one from before an upgrade.
    "edition": xxh3_64_hexdigest(b"".join(file.read_bytes() for file in sorted(STATIC.iterdir()))),
}
