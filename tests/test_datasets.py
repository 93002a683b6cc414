"""Datasets: their rows, versions and files, and what deletion and retention do to them."""

import json
import re
from uuid import uuid4

import pyarrow.parquet as pq
import pytest

from tests.support.disk import query
from tests.support.every_run import send_everything
from tests.support.posted import a_call, answered, listed_ids, post
from tests.support.providers import check_openai


def rows(team, name, version="latest"):
    return team.get(f"/api/v1/datasets/{name}/versions/{version}/rows", limit=1000)["rows"]


def outputs(team, name, version="latest"):
    return sorted(row["expected_output"] for row in rows(team, name, version))


def is_unfit(team, run, marked_bad):
    if (
        not run["agent_ended"]
        or run["status"] == "error"
        or run["eval_outcome"] == "fail"
        or run["id"] in marked_bad
    ):
        return True
    return [call["finish_reason"] for call in team.run(run["id"])["llm_calls"]][-1:] == ["length"]


@pytest.mark.lengthy
def test_every_recorded_run_gives_a_row_that_is_fit_for_fine_tuning(team, tmp_path):
    send_everything(team)
    runs, made = team.rows(include_trials=False), team.api("/datasets", {"name": "all", "filters": {}})
    found, marked_bad = rows(team, "all"), listed_ids(team, annotation=["bad", "partial"])
    assert (
        made["row_count"],
        {row["trace_id"]: (row["input"], row["expected_output"]) for row in found},
    ) == (
        len(runs),
        {
            run["id"]: (run["user_input"], None if is_unfit(team, run, marked_bad) else run["final_output"])
            for run in runs.values()
        },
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
    expected = [["1", "2"], ["1", "2", "3"], ["1", "3"], ["1 corrected", "3"]]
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


def test_an_answer_that_is_known_to_be_bad_is_not_expected_nor_trained_on(team):
    failed_a_score = {"eval_scores": [{"name": "fit", "score": 0}]}
    cases = {
        "plain": ({}, None),
        "failed": ({"status": "error"}, None),
        "scored low": (failed_a_score, None),
        "cut off": ({"llm_calls": [a_call(finish_reason="length")]}, None),
        "filtered": ({"llm_calls": [a_call(finish_reason="content_filter")]}, None),
        "scored by hand": ({}, {"score": 0}),
        "made up": ({}, {"error_categories": ["hallucination"]}),
        "disliked": ({}, {"label": "thumbs_down"}),
        "liked after all": (failed_a_score, {"label": "thumbs_up"}),
        "wrong": ({}, {"correctness": "incorrect", "corrected_output": "corrected"}),
    }
    for answer, (fields, annotation) in cases.items():
        run = post(team, answered(answer, **fields))
        if annotation:
            team.api(f"/traces/{run}/annotations", annotation)
    team.api("/datasets", {"name": "all", "filters": {}})
    fit = ["corrected", "liked after all", "plain"]
    assert sorted(row["expected_output"] or "" for row in rows(team, "all")) == [""] * 7 + fit
    exported = team.cli("datasets", "export", "all")
    assert sorted(json.loads(line)["messages"][-1]["content"] for line in exported.stdout.splitlines()) == fit
    assert exported.stderr == "Left out 7 rows with no question or no expected output.\n"


def test_a_build_keeps_what_was_done_by_hand(team):
    runs = {name: post(team, answered(name, tags=[name[0]])) for name in ("in", "is out", "named", "later")}
    team.api("/datasets", {"name": "golden", "filters": "tag=i", "trace_ids": [runs["named"]]})
    team.api("/datasets/golden/rows", {"trace_ids": [runs["later"]], "remove": [runs["is out"]]})
    post(team, answered("is new", tags=["i"]))
    for _ in range(2):
        team.api("/datasets/golden/build")
        assert outputs(team, "golden") == ["in", "is new", "later", "named"]
    team.api("/datasets/golden/rows", {"trace_ids": [runs["is out"]], "remove": [runs["named"]]})
    team.api("/datasets/golden/build", {"filters": "search=later"})
    assert outputs(team, "golden") == ["later"]
    team.api("/datasets/golden/build")
    assert outputs(team, "golden") == ["in", "is new", "is out", "later"]


def test_the_jsonl_has_an_images_address_and_names_that_providers_take(team):
    names = ["files.read", "files/read", "files_read", "9 lives", "検索", "x" * 80]
    image = {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}}
    calls = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in names
    ]
    used = [
        {"role": "assistant", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": name, "content": "Done"} for name in names),
    ]
    for rest in ([], used):
        history = [{"role": "user", "content": [image]}, *rest]
        post(team, answered("A cat", llm_calls=[a_call(rendered_input=history)]))
    team.api("/datasets", {"name": "all", "filters": {}})
    examples = [json.loads(line) for line in team.cli("datasets", "export", "all").stdout.splitlines()]
    assert [each["messages"][0]["content"] for each in examples] == [[image]] * 2
    (example,) = (each for each in examples if "tools" in each)
    offered = [each["function"]["name"] for each in example["tools"]]
    assert offered == [each["function"]["name"] for each in example["messages"][1]["tool_calls"]]
    assert (len({*offered}), offered[2]) == (len(names), "files_read")
    assert all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.ASCII) for name in offered)
