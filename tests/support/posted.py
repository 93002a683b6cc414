"""Runs and manifests as the SDK posts them."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

FOLDER = Path(__file__).parents[1] / "sdk_requests"
START = datetime(2026, 9, 1, 12, tzinfo=UTC)


def recorded(name):
    return json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))["body"]


def times(start, end):
    """In seconds from a fixed moment."""
    return {
        key: (START + timedelta(seconds=seconds)).isoformat()
        for key, seconds in (("started_at", start), ("ended_at", end))
    }


def a_run(agent="helper", at=(0, 1), tools=(), **fields):
    spans = [a_span(tool, "tool") for tool in tools]
    return {"id": str(uuid4()), "agent_name": agent, **times(*at), "spans": spans} | fields


def a_span(name, span_type, parent=None, at=(0, 1), **fields):
    return {"id": name, "name": name, "span_type": span_type, "parent_span_id": parent, **times(*at)} | fields


def a_call(tokens=(100, 10), **fields):
    return {"model_name": "gpt-4o", "input_tokens": tokens[0], "output_tokens": tokens[1]} | fields


def answered(text, **fields):
    return a_run(user_input="Hi", final_output=text, **fields)


def post(server, *runs):
    """Returns the id of the last."""
    return [server.api("/traces", run) for run in runs][-1]["id"]


def listed_ids(server, **filters):
    server.settle()
    page = server.page(limit=100, **filters)
    assert page["total"] == len(page["traces"])
    return {row["id"] for row in page["traces"]}
