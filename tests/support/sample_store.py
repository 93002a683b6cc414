"""Writes a small store in today's format, with the replies that every later version must give from it."""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.posted import a_run, post, recorded
from tests.support.recordings import CASES
from tests.support.server import Server


def fill(server):
    """Returns the routes that show what it stored."""
    server.api("/skills/sync", {"skills": [{"name": "tone-guide", "body_markdown": "Be brief."}]})
    server.api("/agents/helper/prompt/versions", {"system_prompt": "Help."})
    server.api(
        "/manifests",
        {"agent_name": "helper", "components": [{"component_type": "tool", "component_name": "find"}]},
    )
    server.api("/keys", {"scopes": ["read"]})
    server.api("/retention", {"days": 36_500}, method="PUT")
    for request in (request for case in CASES[::12] for request in case.requests):
        server.send(*request)
    parent = post(server, recorded("trace_decorator"))
    post(server, a_run(parent_trace_id=parent, session_id="talk"))
    server.api(f"/traces/{parent}/eval-scores", recorded("eval_push"))
    server.api(f"/traces/{parent}/annotations", recorded("annotation"))
    server.api(f"/traces/{post(server, a_run())}", method="DELETE")
    server.settle()
    routes = ["traces?limit=100", "sessions", "agents", "skills", "manifests", "keys", "retention"]
    routes += [
        "agents/helper/prompt",
        f"traces/{parent}/annotations",
        *(f"traces/{each}" for each in server.rows()),
    ]
    return [f"/api/v1/{route}" for route in routes]


def write(archive, fill=fill, **options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Server(folder / "data", **options) as server:
            (folder / "replies.json").write_text(
                json.dumps({path: server.get(path) for path in fill(server)})
            )
            server.stop()
        with tarfile.open(archive, "w:xz") as members:
            for part in ("data", "replies.json"):
                members.add(
                    folder / part,
                    part,
                    filter=lambda info: info.replace(uid=0, gid=0, uname="", gname="", deep=False),
                )


if __name__ == "__main__":
    write(sys.argv[1])
