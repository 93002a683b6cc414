"""Datasets: their rows, versions and files, and what deletion and retention do to them."""

import json
from uuid import uuid4

import pyarrow.parquet as pq

from tests.support.disk import query
from tests.support.every_run import send_everything
from tests.support.posted import answered, listed_ids, post
from tests.support.providers import check_openai


def rows(team, name, version="latest"):
    return team.get(f"/api/v1/datasets/{name}/versions/{version}/rows", limit=1000)["rows"]


def outputs(team, name, version="latest"):
    return sorted(row["expected_output"] for row in rows(team, name, version))


def test_every_recorded_run_gives_a_row_that_is_fit_for_fine_tuning(team, tmp_path):
    send_everything(team)
    runs, made = team.rows(include_trials=False), team.api("/datasets", {"name": "all", "filters": {}})
    found = rows(team, "all")
    assert (
        made["row_count"],
        {row["trace_id"]: (row["input"], row["expected_output"]) for row in found},
    ) == (
        len(runs),
        {run["id"]: (run["user_input"], run["final_output"]) for run in runs.values()},
    )
    examples = [json.loads(line) for line in team.cli("datasets", "export", "all").stdout.splitlines()]
    for example in examples:
        check_openai(example | {"model": "m"})
        assert example["messages"][-1].keys() == {"role", "content"}
    assert (
        sum("tool_calls" in str(each["messages"]) and "tools" in each for each in examples)
        > len(examples) / 3
    )
    team.cli("datasets", "export", "all", "-o", file := tmp_path / "all.parquet")
    assert [json.loads(each) for each in pq.read_table(file)["messages"].to_pylist()] == [
        row["messages"] for row in found
    ]


def test_versions_do_not_change_and_a_correction_wins(team):
    one, two, three = (
        post(team, answered(text, tags=tags)) for text, tags in (("1", ["good"]), ("2", ["good"]), ("3", []))
    )
    team.cli("datasets", "create", "golden", "--tag", "good")
    team.api(f"/traces/{one}/annotations", {"corrected_output": "1 corrected"})
    assert [team.cli("datasets", "add", "golden", three[:8]).stdout for _ in range(2)] == [
        "v2 has 3 rows.\n"
    ] * 2
    team.api("/datasets/golden/rows", {"remove": [two]})
    team.cli("datasets", "build", "golden")
    expected = [["1", "2"], ["1", "2", "3"], ["1", "3"], ["1 corrected", "2"]]
    assert [outputs(team, "golden", f"v{number}") for number in (1, 2, 3, 4)] == expected
    assert [each["row_count"] for each in team.get("/api/v1/datasets/golden")["versions"]] == [2, 3, 2, 2]
    assert rows(team, "golden")[0]["messages"][0] == {"role": "user", "content": "Hi"}
    team.api("/datasets", {"name": "golden"}, 409)
    team.api("/datasets", {"name": "other", "trace_ids": [str(uuid4())]}, 404)


def test_an_annotation_adds_its_run_and_the_row_follows_it(team):
    path = f"/traces/{post(team, answered('Wrong'))}/annotations"
    note = team.api(path, {"add_to_dataset": True})
    assert outputs(team, "Reviewed") == ["Wrong"]
    team.api(path, {"corrected_output": "Right"})
    assert outputs(team, "Reviewed") == ["Right"]
    team.api(f"{path}/{note['id']}", method="DELETE")
    assert (outputs(team, "Reviewed"), outputs(team, "Reviewed", "v1")) == ([], ["Wrong"])


def test_rows_outlive_retention_but_leave_with_their_run_or_their_user(own_server):
    server = own_server
    runs = {name: post(server, answered(f"said-{name}", user_id=name)) for name in ("a", "b", "c", "d", "e")}
    server.api("/datasets", {"name": "kept", "trace_ids": list(runs.values())})
    server.api("/datasets", {"name": "dropped", "trace_ids": [post(server, answered("said-f"))]})
    server.api(f"/traces/{runs['a']}", method="DELETE")
    server.api("/users/b/traces", method="DELETE")
    assert outputs(server, "kept") == ["said-c", "said-d", "said-e"]
    server.api("/retention", {"days": 1e-9}, method="PUT")
    server.api("/purge")
    server.api("/datasets/kept/build")
    assert (listed_ids(server), outputs(server, "kept")) == (set(), ["said-c", "said-d", "said-e"])
    assert [
        server.api(path, method="DELETE")["deleted"] for path in (f"/traces/{runs['c']}", "/users/d/traces")
    ] == [1, 1]
    server.cli("datasets", "remove", "dropped")
    assert [each["row_count"] for each in server.get("/api/v1/datasets/kept")["versions"]] == [1, 1]
    server.api("/purge")
    server.stop()
    stored = query(server, "SELECT body FROM spanfold.dataset_rows")
    assert [name for name in "abcdef" if f"said-{name}" in stored] == ["e"]


def test_the_sdks_datasets(team, sdk):
    kept = post(team, answered("Not this"), answered("Line\u2028break"))
    team.api(f"/traces/{kept}/decision")
    team.api("/datasets", {"name": "golden", "filters": "agent_name=helper"})
    dataset_id = sdk.cli("datasets", "list").splitlines()[-1].split()[0]
    assert ": 1 rows" in sdk.cli("datasets", "build", dataset_id, "--verdict", "keep")
    assert "Versions (2)" in sdk.cli("datasets", "show", dataset_id)
    assert "Rows:    2" in sdk.cli("datasets", "pull", dataset_id, "-v", "v1", "-o", "first.jsonl")
    sdk.cli("datasets", "pull", dataset_id, "-o", "last.parquet")
    assert pq.read_table(sdk.folder / "last.parquet")["expected_output"].to_pylist() == ["Line\u2028break"]
