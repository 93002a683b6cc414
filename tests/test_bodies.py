"""What a request's body may hold."""

from tests.support.posted import a_run, post

# The `decimalai` SDK sends more to these than Spanfold reads.
OF_THE_SDK = {
    *("Component", "NewAgent", "NewManifest", "OwnFunction", "RouteRequest", "SkillSync"),
    *("PostedCall", "PostedRun", "PostedRuns", "PostedSpan"),
}


def shapes_in(schema, shapes):
    if isinstance(schema, list):
        return {name for each in schema for name in shapes_in(each, shapes)}
    if not isinstance(schema, dict):
        return set()
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return {name} | shapes_in(shapes[name], shapes)
    return shapes_in(list(schema.values()), shapes)


def test_only_the_sdks_bodies_take_unknown_fields(team):
    document = team.get("/openapi.json")
    shapes = document["components"]["schemas"]
    bodies = [route.get("requestBody") for path in document["paths"].values() for route in path.values()]
    lenient = {
        name
        for name in shapes_in(bodies, shapes)
        if "properties" in shapes[name] and shapes[name].get("additionalProperties") is not False
    }
    assert lenient == OF_THE_SDK


def test_an_unknown_field_is_refused_by_name_and_nothing_is_stored(team):
    run = post(team, a_run())
    for path, body, place in (
        ("/keys", {"scopes": ["read"], "expires": "2030-01-01"}, ["expires"]),
        ("/datasets", {"name": "golden", "examples": []}, ["examples"]),
        (f"/traces/{run}/eval-scores", {"scores": [{"name": "tone", "value": 1}]}, ["scores", 0, "value"]),
    ):
        (problem,) = team.api(path, body, 422)["detail"]
        assert (problem["loc"], problem["msg"]) == (["body", *place], "this route has no such field")
    for path in ("/remap", f"/traces/{run}/decision"):
        assert team.api(path, {"dry_run": True}, 422)["detail"][0]["loc"] == ["body", "dry_run"]
        team.api(path, {})
    assert (team.get("/api/v1/datasets")["total"], team.run(run)["eval_scores"]) == (0, [])


def test_a_large_batch_of_langfuses_scores_is_stored(team):
    runs = [post(team, a_run()) for _ in range(3)]
    scores = [{"traceId": runs[n % 3].replace("-", ""), "name": f"s{n}", "value": 1} for n in range(1500)]
    events = [
        {"id": str(n), "type": "score-create", "body": each | {"name": f"e{n}"}}
        for n, each in enumerate(scores)
    ]
    assert team.http.post("/api/public/scores", json=scores).status_code == 202
    assert len(team.http.post("/api/public/ingestion", json={"batch": events}).json()["successes"]) == 1500
    assert [len(team.run(run)["eval_scores"]) for run in runs] == [1000] * 3
