"""Mappings through the API, the command and the page."""

import json

from tests.support.otlp import Trace, traces
from tests.support.pages import text_of
from tests.support.recordings import case
from tests.support.server import eventually

MAPPING = """match.service = "shop"

[[rule]]
match.span = "think"
kind = "llm"
model = "engine"
input_tokens = "up"
output_tokens = "down"
"""


def send_own_spans(team):
    trace = Trace()
    team.send(
        traces(trace.span(1), trace.span(2, 1, {"engine": "gpt-4o", "up": 100, "down": 10}, name="think"))
    )
    team.settle()
    return trace.id.hex()


def costs(team):
    team.settle()
    return {key: row["cost_usd"] for key, row in team.rows().items()}


def test_a_draft_is_tried_set_and_removed(team, tmp_path):
    stored, file = send_own_spans(team), tmp_path / "shop.toml"
    assert "spanfold mappings suggest" in team.cli("sources").stdout
    # Notepad writes a byte order mark and CR LF.
    file.write_text(team.cli("mappings", "suggest", "--service", "shop").stdout, "utf-8-sig", newline="\r\n")

    trial = json.loads(team.cli("mappings", "try", file, "--json").stdout)
    assert [trial[side]["totals"]["cost_usd"] for side in ("before", "after")] == [0, 0.00035]
    assert "$0.000350" in team.cli("mappings", "try", file).stdout
    assert (costs(team), team.get("/api/v1/mappings")["mappings"]) == ({}, [])

    assert "Stored runs have followed" in team.cli("mappings", "set", file).stdout
    new = send_own_spans(team)
    assert costs(team) == {stored: 0.00035, new: 0.00035}
    assert [call["model_name"] for call in team.run(stored)["llm_calls"]] == ["gpt-4o"]
    assert "shop" in team.cli("mappings", "list").stdout
    assert 'kind = "llm"' in team.cli("mappings", "show", "shop").stdout

    team.cli("mappings", "remove", "shop")
    assert costs(team) == {}
    assert "no mapping has that name" in team.cli("mappings", "remove", "shop", code=1).stderr


def test_a_trial_warns_of_a_rule_that_counts_twice_or_matches_nothing(team):
    trace = Trace()
    team.send(traces(trace.span(1), trace.chat(2, 1), trace.span(3, 1, {"up": 400, "down": 40}, name="sum")))
    team.settle()
    careless = MAPPING.replace("think", "sum").replace('"engine"', '{ value = "gpt-4o" }')
    assert team.api("/mappings/try", {"text": careless})["warnings"][0].startswith(
        "The cost would be 5 times"
    )
    assert team.api("/mappings/try", {"text": MAPPING})["warnings"] == ["Rule 1 matches none of these spans."]


def test_a_mistake_is_refused_by_its_line(team, tmp_path):
    (file := tmp_path / "shop.toml").write_text(MAPPING.replace("model =", "modle ="))
    assert "line 6: there is no key 'modle'" in team.cli("mappings", "set", file, code=1).stderr


def test_turns_are_split_deleted_one_by_one_and_joined_again(team, tmp_path):
    for request in case("openhands-anthropic--two-turns").requests:
        team.send(*request)
    (whole,) = costs(team).items()
    file, service = tmp_path / "turns.toml", team.get("/api/v1/sources")["sources"][0]["service_name"]
    file.write_text(team.cli("mappings", "suggest", "--service", service).stdout)
    team.cli("mappings", "set", file)
    turns = costs(team)
    assert (len(turns), round(sum(turns.values()), 9)) == (2, round(whole[1], 9))
    team.cli("mappings", "remove", service)
    assert costs(team) == dict([whole])

    team.cli("mappings", "set", file)
    assert costs(team) == turns
    gone, kept = turns
    team.api(f"/traces/{gone}", method="DELETE")
    assert costs(team) == {kept: turns[kept]}
    team.cli("mappings", "remove", service)
    assert list(costs(team).values()) == [turns[kept]]


def test_an_export_is_as_it_came_unless_the_conventions_are_asked_for(team, tmp_path):
    send_own_spans(team)
    (file := tmp_path / "shop.toml").write_text(MAPPING)
    team.cli("mappings", "set", file)
    team.settle()
    plain, added = (team.http.get(f"/api/v1/export?genai={flag}").text for flag in ("false", "true"))
    assert ["gen_ai.usage.input_tokens" in text for text in (plain, added)] == [False, True]
    assert '"engine"' in plain


def test_the_page_drafts_tries_and_applies(team):
    stored = send_own_spans(team)
    assert "/sources/mapping?service=shop" in team.http.get("/sources").text
    assert 'input_tokens = "up"' in text_of(team, "/sources/mapping?service=shop")
    assert "$0.000350" in team.http.post("/sources/mapping", data={"text": MAPPING, "do": "try"}).text
    assert costs(team) == {}
    team.http.post("/sources/mapping", data={"text": MAPPING})
    eventually(lambda: costs(team) == {stored: 0.00035})
