"""Writes a small store in today's format, with the replies that every later version must give from it."""

import json
import random
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, post, recorded
from tests.support.recordings import CASES, case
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
    for request in (request for each in CASES[::12] for request in each.requests):
        server.send(*request)
    parent = post(server, recorded("trace_decorator"))
    post(server, a_run(parent_trace_id=parent, session_id="talk"))
    server.api(f"/traces/{parent}/eval-scores", recorded("eval_push"))
    notes = f"/traces/{parent}/annotations"
    server.api(notes, recorded("annotation"))
    edited, deleted = (server.api(notes, {"notes": text})["id"] for text in ("First wording", "Taken back"))
    server.api(f"{notes}/{edited}", {"notes": "Second wording"}, method="PATCH")
    server.api(f"{notes}/{deleted}", method="DELETE")
    _fill_joined_runs(server)
    server.api(f"/traces/{post(server, a_run())}", method="DELETE")
    dataset = server.api("/datasets", {"name": "kept", "trace_ids": [parent]})["id"]
    server.api("/alerts", {"name": "errors", "measure": "error_rate", "above": 0.5, "enabled": False})
    server.api("/evaluators", {"template_id": "finished", "enabled": False})
    server.api(f"/traces/{parent}/evaluate", {"evaluator": "has_answer"})
    server.cli("scores", "define", "stars", "--min", "1", "--max", "5")
    server.settle()
    routes = ["traces?limit=100", "sessions", "agents", "skills", "manifests", "keys", "retention"]
    routes += [
        "agents/helper/prompt",
        f"datasets/{dataset}",
        f"datasets/{dataset}/versions/latest/rows",
        "evaluators",
        "alerts",
        "score-definitions",
        f"traces/{parent}/annotations",
        *(f"traces/{each}" for each in server.rows()),
    ]
    return [f"/api/v1/{route}" for route in routes]


def _fill_joined_runs(server):
    """Runs that are not one trace each, of which some are deleted."""
    for name in ("claude-code--two-prompts", "codex--two-prompts", "langsmith-anthropic--setbacks"):
        for request in case(name).requests:
            server.send(*request)
    runs = [Trace(), Trace()]
    for number, run in enumerate(runs):
        response = {"gen_ai.response.id": f"chatcmpl-{number}"}
        server.send(traces(run.agent(1, at=(0, 3000)), run.chat(2, 1, (7, 3), response, at=(1000, 2000))))
        server.send(traces(Trace().chat(9, None, (7, 3), response, at=(1010, 1990)), scope="client"))
    server.settle()
    session = case("claude-code--two-prompts").runs[0]["session_id"]
    for run_id in (runs[0].id.hex(), min(server.rows(session_id=session))):
        server.api(f"/traces/{run_id}", method="DELETE")


def fill_catalog(server, seed=1):
    """A long history of edits: drafts, rollbacks, removed skills, experiments, manifests and revoked keys."""
    chance, agents, skills = random.Random(seed), ("a", "b"), ("tone", "refunds", "maps")
    for _ in range(250):
        server.http.request(*(edit := _an_edit(server, chance, agents, skills))[:2], json=edit[2])
    routes = ["agents", "skills", "manifests?limit=1000", "keys", "experiments", "retention"]
    for agent in agents:
        routes += [
            f"agents/{agent}/{part}" for part in ("prompt", "prompt/versions", "skills", "compat-summary")
        ]
    routes += [f"skills/{skill['name']}/versions" for skill in server.get("/api/v1/skills")["skills"]]
    for manifest in server.get("/api/v1/manifests")["manifests"]:
        routes += [f"manifests/{manifest['id']}", f"manifests/{manifest['id']}/diff"]
    return [f"/api/v1/{route}" for route in routes]


def _an_edit(server, chance, agents, skills):
    agent, skill, text = chance.choice(agents), chance.choice(skills), f"Text {chance.randrange(4)}"
    experiments = server.get("/api/v1/experiments", agent_name=agent)["experiments"] or [{"id": "none"}]
    keys = server.get("/api/v1/keys")["keys"] or [{"id": "none"}]
    synced = {
        "skills": [{"name": skill, "body_markdown": text, "description": chance.choice(["Old", "New"])}],
        "agent_name": chance.choice([agent, None]),
        "conflict_policy": chance.choice(["local_wins", "local_wins", "newer_wins", "remote_wins"]),
        "add_to_agent": chance.choice(["all", "unless_removed"]),
    }
    tools = [{"component_type": "tool", "component_name": name} for name in skills[: chance.randrange(4)]]
    manifest = {"agent_name": agent, "components": tools, "is_closed_world": chance.random() < 0.5}
    experiment = {"kind": chance.choice(["prompt_split", "skill_holdout"]), "skill_name": skill}
    method, path, body = chance.choice(
        [
            *[("POST", "/skills/sync", synced)] * 3,
            ("DELETE", f"/skills/{skill}", None),
            (chance.choice(["POST", "DELETE"]), f"/agents/{agent}/skills/{skill}", None),
            (
                "POST",
                f"/agents/{agent}/prompt/versions",
                {"system_prompt": text, "draft": chance.random() < 0.4},
            ),
            ("PUT", f"/agents/{agent}/prompt", {"version": chance.randint(1, 4)}),
            ("POST", f"/agents/{agent}/experiments", experiment),
            (
                "POST",
                f"/experiments/{experiments[0]['id']}/stop",
                {"keep": chance.choice([None, "b", "held_out"])},
            ),
            ("POST", "/manifests", manifest),
            chance.choice(
                [("POST", "/keys", {"scopes": ["read"]}), ("DELETE", f"/keys/{keys[-1]['id']}", None)]
            ),
            ("PUT", "/retention", {"days": chance.choice([None, 36_000])}),
        ]
    )
    return method, f"/api/v1{path}", body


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
