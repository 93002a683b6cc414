"""Keys, their scopes, and the wall between workspaces."""

import json
import re
import signal
from uuid import UUID

import grpc
import httpx
import pytest

from tests.support.disk import query
from tests.support.otlp import Trace, traces
from tests.support.posted import a_run, listed_ids, post, recorded

RUN_ID, CHILD_ID = "11111111-2222-4333-8444-555555555555", "99999999-2222-4333-8444-555555555555"
AGENT, SESSION, SKILL = "order-bot", "shared-session", "refunds"
NAMES = {
    "trace_id": RUN_ID,
    "span_id": "lookup_order",
    "session_id": SESSION,
    "agent_name": AGENT,
    "name": AGENT,
    "skill_name": SKILL,
    "user_id": "u-1",
    "score_name": "stars",
    "evaluator_id": "mine",
    "dataset_id": "mine",
    "alert_id": "mine",
    "version": "v1",
}
BODIES = {
    "ingest_trace": a_run(AGENT, id=RUN_ID, session_id=SESSION),
    "ingest_batch": [a_run(AGENT, id=CHILD_ID, parent_trace_id=RUN_ID, status="error")],
    "import_bulk": {"traces": [a_run(AGENT)]},
    "import_file": json.dumps(a_run(AGENT)),
    "add_scores": recorded("eval_push"),
    "decide": None,
    "decide_batch": {"trace_ids": [RUN_ID]},
    "annotate": recorded("annotation"),
    "change_annotation": {"rating": 2},
    "register_manifest": recorded("manifest_v2_changed_tool"),
    "create_key": {"scopes": ["read"]},
    "create_agent": {"agent_name": AGENT},
    "save_prompt": {"system_prompt": "Another prompt."},
    "serve_prompt": {"version": 1},
    "sync_skills": {"skills": [{"name": SKILL, "body_markdown": "Another body."}]},
    "route_skills": {"agent_name": AGENT},
    "add_agent_skill": None,
    "start_experiment": {"kind": "prompt_split"},
    "stop_experiment": None,
    "set_retention": {"days": 30},
    "add_feedback": {"score": 1},
    "define_score": {"max": 5},
    "add_evaluator": {"template_id": "finished", "name": "mine", "enabled": False},
    "register_evaluators": {"evaluators": [{"name": "own"}]},
    "try_evaluator": {"template_id": "finished", "filters": {"session_id": SESSION}},
    "change_evaluator": {"agent_name": "nobody"},
    "start_backfill": None,
    "evaluate_trace": None,
    "set_judge": {"provider": "openai", "model": "gpt-4o-mini", "api_key": "none"},
    "create_dataset": {"name": "mine", "trace_ids": [RUN_ID]},
    "build_dataset": None,
    "change_dataset_rows": {"trace_ids": [RUN_ID]},
    "create_replay_batch": {"trace_ids": [RUN_ID]},
    "submit_replay": {},
    "link_replay": {"original_trace_id": RUN_ID, "replayed_trace_id": RUN_ID},
    "run_regression_check": {"agent_name": AGENT, "candidate_manifest_id": "none"},
    "add_alert": {"name": "mine", "measure": "count", "above": 100},
    "change_alert": {"above": 200},
    "send_test_alert": None,
    "set_mapping": {"name": AGENT, "text": '[[rule]]\nmatch.span = "none"\nkind = "tool"'},
    "try_mapping": {"name": AGENT, "text": '[[rule]]\nmatch.span = "none"\nkind = "tool"'},
    "keep_topics": {},
    "remap": None,
    "purge": None,
    "backup": None,
}
QUERIES = {
    "diff_traces": {"with": RUN_ID},
    "suggest_mapping": {"service": "shop"},
    "search_trace": {"text": "confidential"},
    "get_breakdown_of_runs": {"by": "metadata.plan"},
    "explain": {"field": "agent_name", "before": AGENT, "after": "aide"},
    "compare_releases": {"before": "1", "after": "2"},
    "export_stale_prompts": {"agent_name": AGENT},
    "export_stale_sessions": {"agent_name": AGENT},
}
# What each scope alone may do, beyond `verify`. For `read`, it is every GET but the last set.
INGEST = {
    "ingest_trace",
    "ingest_batch",
    "import_bulk",
    "import_file",
    "add_scores",
    "annotate",
    "add_feedback",
    "register_evaluators",
    "register_manifest",
}
SETUP = {
    "get_prompt",
    "list_prompts",
    "route_skills",
    "skill_menu",
    "skill_body",
    "list_skills",
    "get_skill",
    "skill_versions",
    "agent_skills",
}
AGENT_WRITES = {"create_agent", "sync_skills", "add_agent_skill"}
ADMIN_READS = {"list_keys"}


def routes(server):
    """Reads first. A new route that takes a body fails here until it has one above."""
    found = [
        (method.upper(), path, operation["operationId"])
        for path, methods in server.get("/openapi.json")["paths"].items()
        for method, operation in methods.items()
        if path.startswith("/api/")
    ]
    return sorted(found, key=lambda route: (route[0] != "GET", route[0] == "DELETE"))


def call(http, route, names):
    method, path, operation = route
    body = BODIES[operation] if method in ("POST", "PUT", "PATCH") else None
    options = {"files": {"file": body}} if operation == "import_file" else {"json": body}
    query = QUERIES.get(operation)
    return http.request(method, path.format(**names), params=query, **options)


def fill(team):
    """Returns the values for the routes' paths."""
    old = team.api("/manifests", recorded("manifest_v1"))["manifest_id"]
    secret = {"user_input": "confidential", "session_id": SESSION, "manifest_id": old}
    secret |= {"user_id": "u-1", "metadata": {"plan": "confidential"}}
    post(
        team, a_run(AGENT, id=RUN_ID, tools=["lookup_order"], **secret), a_run("aide", parent_trace_id=RUN_ID)
    )
    team.api("/manifests", recorded("manifest_v2_changed_tool"))
    team.api(f"/traces/{RUN_ID}/eval-scores", {"scores": [{"name": "confidential", "score": 0.7}]})
    note = team.api(f"/traces/{RUN_ID}/annotations", {"notes": "confidential"})["id"]
    team.api("/skills/sync", {"skills": [{"name": SKILL, "body_markdown": "confidential"}]})
    team.api(f"/agents/{AGENT}/prompt/versions", {"system_prompt": "confidential"})
    experiment = team.api(f"/agents/{AGENT}/experiments", {"kind": "skill_holdout", "skill_name": SKILL})[
        "id"
    ]
    key_id = team.api("/keys", {"scopes": ["read"], "name": "confidential"})["id"]
    for path, operation in (
        ("/evaluators", "add_evaluator"),
        ("/datasets", "create_dataset"),
        ("/alerts", "add_alert"),
    ):
        team.api(path, BODIES[operation])
    team.api("/mappings", {"name": AGENT, "text": "# confidential"})
    team.send(traces(Trace().span(1, name="confidential")))
    team.api("/score-definitions/stars", {"passing_labels": ["confidential"]}, method="PUT")
    task = team.api("/replay/batches", BODIES["create_replay_batch"])["tasks"][0]
    check = team.api("/regression-check", {"agent_name": AGENT, "candidate_manifest_id": old})
    team.settle()
    return (
        NAMES
        | {"task_id": task["id"], "batch_id": task["batch_id"], "check_id": check["id"]}
        | {"manifest_id": old, "key_id": key_id, "experiment_id": experiment, "annotation_id": note}
    )


def without_routing(reply):
    return re.sub("rt_[0-9a-f]{24}", "", reply.text)


def walk(team, chosen, names):
    """Each reply, without what differs from one call to the next."""
    replies = {}
    for route in chosen:
        reply = call(team.http, route, names)
        if route[0] != "GET":
            team.settle()
        text = re.sub(r'"backfill":{.*?"finished":\w+}', "", reply.text.replace(team.workspace, ""))
        replies[route] = (
            reply.status_code,
            re.sub(
                r'"(\w+_at|id|key|hint|routing_id|author|author_key_id|since|(?:dataset|batch|task|current_version|version)_id)":"[^"]*"',
                "",
                text,
            ),
        )
        if route[2] == "export_runs":
            replies[route] = reply.status_code, text.count("traceId"), "confidential" in text
    return replies


def test_no_key_reads_changes_or_detects_another_workspaces_data(own_server):
    server, everything = own_server, routes(own_server)
    reads = [route for route in everything if route[0] == "GET"]
    made_up = (
        NAMES
        | {"key_id": "key_0", "experiment_id": "exp_0", "annotation_id": "0"}
        | dict.fromkeys(("task_id", "batch_id", "check_id"), "0")
    )
    owner, before, after = (server.new_workspace() for _ in range(3))
    made_up["manifest_id"] = server.new_workspace().api("/manifests", recorded("manifest_v1"))["manifest_id"]
    # The second half of each walk has runs of its own, under the same ids as the owner's.
    changes = [route for route in everything if route[0] != "DELETE"]
    alone = walk(before, changes + reads, made_up), walk(before, everything, made_up)

    names = fill(owner)
    owned = {route: without_routing(call(owner.http, route, names)) for route in reads}
    assert {call(owner.http, route, names).status_code for route in reads} == {200}
    unseen = walk(after, reads, names)
    for chosen, expected in zip((changes + reads, everything), alone, strict=True):
        for route, reply in walk(after, chosen, names).items():
            assert reply == expected[route], route
    assert unseen == walk(server.new_workspace(), reads, made_up)
    assert "confidential" not in str([unseen, alone])
    server.api("/purge")
    after.send(traces(Trace(UUID(RUN_ID).bytes).chat(1, error="boom")))
    after.settle()

    for intruder in (after, server):
        http = server.using(intruder.key, **{"X-Workspace-Id": owner.workspace}).http
        nowhere = server.using(intruder.key, **{"X-Workspace-Id": "nowhere"}).http
        for route in [*everything, ("POST", "/v1/traces", "decide")]:
            reply = call(http, route, names)
            assert (reply.status_code, reply.content) == (403, call(nowhere, route, names).content)
    assert {route: without_routing(call(owner.http, route, names)) for route in reads} == owned


def test_every_route_needs_a_key_and_its_scope(team):
    names = fill(team)
    keys = {
        scope: team.using(team.api("/keys", {"scopes": [scope]})["key"])
        for scope in ("ingest", "agent", "read")
    }
    origin = {"Origin": "https://app.example.test"}
    keys["feedback"] = team.using(
        team.api("/keys", {"scopes": ["feedback"], "origins": [*origin.values()]})["key"], **origin
    )
    with httpx.Client(base_url=team.url) as anonymous:
        for route in routes(team):
            method, _, operation = route
            assert call(anonymous, route, names).status_code == 401, route
            allowed = {
                "feedback": operation == "add_feedback",
                "ingest": operation in INGEST,
                "agent": operation in INGEST | SETUP | AGENT_WRITES,
                "read": operation in SETUP | {"try_mapping"}
                or (method == "GET" and operation not in ADMIN_READS),
            }
            for scope, holder in keys.items():
                assert (call(holder.http, route, names).status_code != 403) == (
                    allowed[scope] or operation == "verify"
                ), (route, scope)
    body = traces(Trace().chat(1))
    assert [keys[scope].post(body).status_code for scope in ("ingest", "read")] == [200, 403]
    with pytest.raises(grpc.RpcError) as refusal:
        keys["read"].call(body)
    assert refusal.value.code() == grpc.StatusCode.PERMISSION_DENIED


def test_a_key_with_two_workspaces_chooses_by_header(server):
    key = server.api("/keys", {"scopes": ["admin"], "workspaces": ["left", "right"]})["key"]
    left, right = server.using(key), server.using(key, **{"X-Workspace-Id": "right"})
    posted, trace = post(left, a_run()), Trace()
    left.call(
        traces(trace.chat(1)), metadata=[("authorization", f"Bearer {key}"), ("x-workspace-id", "right")]
    )
    assert (listed_ids(left), listed_ids(right)) == ({posted}, {str(UUID(bytes=trace.id))})
    assert right.get("/api/v1/auth/verify")["workspace_id"] == "right"
    narrow = server.using(right.api("/keys", {"scopes": ["admin"]})["key"])
    narrow.api("/keys", {"scopes": ["read"], "workspaces": ["left"]}, 403)
    assert [each["workspaces"] for each in narrow.get("/api/v1/keys")["keys"]] == [["right"]]


def test_keys_from_the_command_line_are_stored_hashed_and_outlast_a_kill(own_server):
    server = own_server
    kept, revoked = (
        server.cli("keys", "create", "--workspace", "acme", "--scope", "read", "--name", name).stdout.strip()
        for name in ("kept", "re\x1b[2Jvoked")
    )
    table = server.cli("keys", "list").stdout
    assert "re\\x1b[2Jvoked" in table
    server.cli("keys", "revoke", table.splitlines()[2].split()[0])
    server.using(revoked).api("/traces", status=401, method="GET")
    assert "scope 'admin'" in server.cli("keys", "list", key=kept, code=1).stderr
    server.stop(signal.SIGKILL)
    server.start()
    assert server.using(kept).get("/api/v1/auth/verify")["workspace_id"] == "acme"
    assert "revoked" in server.cli("traces", "list", key=revoked, code=1).stderr
    server.stop()
    stored = query(server, "SELECT * FROM spanfold.entities")
    assert ("acme" in stored, kept[7:-4] in stored + table + server.log) == (True, False)
