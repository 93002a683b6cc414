"""A change in the mix of traffic, told apart from a change within its groups: in explain and in the gate."""

import json
import random
from datetime import timedelta

import pytest

from tests.support.pages import text_of
from tests.support.posted import START, a_call, a_run, a_span

DAY = 86_400
RELEASES = {"field": "release", "before": "1", "after": "2"}
PERIODS = {"after_from": START + timedelta(days=1), "after_to": START + timedelta(days=2)}


def runs(release, value, count, field="metadata.customer", errors=0.0, prompt=1000, cached=0.0, **more):
    """Exactly `errors` of them fail. Their prompts and durations vary, and so do fields that mean nothing."""
    chance = random.Random(f"{release} {value} {more}")
    first, last = more.pop("days", (int(release) - 1, int(release)))
    seconds, model = more.pop("seconds", 1), value if field == "model_name" else "gpt-4o"
    for number in range(count):
        start, took = chance.uniform(first * DAY, last * DAY - 99), seconds * chance.lognormvariate(0, 0.3)
        sent = round(prompt * chance.lognormvariate(0, 0.3))
        status = "error" if number < round(errors * count) else "success"
        fields = {"user_id": f"{value}-{chance.randrange(4)}", "metadata": {"region": chance.choice("nsw")}}
        if field.startswith("metadata."):
            fields["metadata"][field.removeprefix("metadata.")] = value
        elif field != "model_name":
            fields |= {"tags": [value]} if field == "tag" else {field: value}
        yield a_run(
            at=(start, start + took), release=release, status=status,
            llm_calls=[a_call((sent, 20), cache_read_tokens=round(sent * cached), model_name=model)],
            spans=[a_span(chance.choice(["find", "pay"]), "tool", at=(start, start + took), status=status)],
            eval_scores=[{"name": "fit", "score": float(status == "success")}],
        ) | fields | more  # fmt: skip


def send(team, *groups):
    for group in groups:
        assert team.api("/traces/batch", list(group))["errors"] == []
    team.settle()


def explain(team, measure, sides=RELEASES):
    found = team.get("/api/v1/explain", measure=measure, **sides)
    assert measure != "cost" or sum(each["change"] for each in found["parts"]) == pytest.approx(
        found["change"]
    )
    return found


def named(found):
    return [each["value"] for each in found["causes"]]


def gate(team, *conditions, code):
    arguments = ("--before", "1", "--after", "2", *(f"--fail-if={each}" for each in conditions))
    return team.cli("compare", *arguments, code=code).stdout


def worse_for_all_and_better_in_sum(team, field="metadata.customer"):
    send(
        team,
        runs("1", "A", 100, field, errors=0.02),
        runs("1", "B", 150, field, errors=0.3, prompt=5000, seconds=5),
        runs("2", "A", 270, field, errors=0.1, prompt=1500, seconds=1.5),
        runs("2", "B", 30, field, errors=0.5, prompt=7500, seconds=7.5),
    )  # fmt: skip


@pytest.mark.lengthy
@pytest.mark.parametrize("field", ["metadata.customer", "agent_name", "environment", "tag", "model_name"])
def test_a_rise_in_every_group_is_not_hidden_by_the_mix(team, field):
    worse_for_all_and_better_in_sum(team, field)
    for sides in (RELEASES, PERIODS):
        found = explain(team, "error_rate", sides)
        assert (found["before"]["value"], found["after"]["value"], found["within_noise"]) == (
            0.188,
            0.14,
            False,
        )
        if field != "model_name":
            assert found["like_for_like"] == {"field": field, "before": 0.118, "after": 0.24, "change": 0.122}
        assert (found["like_for_like"]["field"], found["summary"][:16]) == (field, "Like for like by")
    assert f"like for like by {field}, from 11.8% to 24%" in gate(team, "error_rate>+1%", code=2)
    group = found["groups"][0]
    assert team.http.get(f"/api/v1{group['link']}").json()["total"] == group["after_share"] * 300


def test_every_measure_of_the_gate_is_also_taken_like_for_like(team):
    worse_for_all_and_better_in_sum(team)
    amounts = ("cost_per_run", "tokens_per_run", "p50_duration_ms")
    met = ["failure_rate>+1%", "pass_rate<-1%", "score.fit<-0.01", *(f"{each}>+10%" for each in amounts)]
    met.append("p95_duration_ms>+1%")
    # The first is met, but not beyond noise. A level is about the runs as they are.
    unmet = ["error_rate>+11%", "error_rate>15%", "cost_per_run>+60%", "p50_duration_ms>+70%"]
    found = team.get("/api/v1/comparison", before="1", after="2", fail_if=met + unmet)["conditions"]
    assert [each["condition"] for each in found if each["result"] == "failed"] == met
    assert {each["like_for_like"]["field"] for each in found[: len(met)]} == {"metadata.customer"}


def test_the_command_and_the_pages_lead_with_it(team):
    worse_for_all_and_better_in_sum(team)
    lead = "Like for like by customer, the error rate went from 11.8% to 24%."
    printed = " ".join(team.cli("explain", "error_rate", "--field", "release").stdout.split())
    assert printed.startswith(f"From release 1 to release 2: {lead}")
    assert "B 60% → 10% 30% 50%" in printed
    page = text_of(team, "/explore/changes", measure="error_rate", field="release")
    assert (lead in page, "B 60% 10% 30% 50%" in page) == (True, True)
    assert "like for like by metadata.customer, from 11.8% to 24%" in text_of(team, "/compare")


@pytest.mark.lengthy
@pytest.mark.parametrize("counts", [(200, 50), (50, 200)])
def test_when_only_the_shares_change_the_mix_is_named_and_nothing_else(team, counts):
    for release, (light, heavy) in (("1", counts), ("2", counts[::-1])):
        send(
            team,
            runs(release, "A", light, errors=0.02),
            runs(release, "B", heavy, errors=0.3, prompt=5000, seconds=4),
        )
    for sides in (RELEASES, PERIODS):
        for measure in ("error_rate", "latency", "cost"):
            found = explain(team, measure, sides)
            assert (found["like_for_like"]["field"], found["causes"]) == ("metadata.customer", [])
            assert found["summary"].partition(". ")[0].endswith("which is within noise")
        assert (found["parts"][0]["factor"], "prompts" in found["summary"]) == ("traffic_mix", False)
    # A condition that the runs as they are meet still holds.
    gate(team, "error_rate>+1%", "cost_per_run>+10%", code=2 if counts[0] > counts[1] else 0)


def test_a_mix_of_groups_that_are_alike_does_not_matter(team):
    for release, counts in (("1", (200, 50)), ("2", (50, 200))):
        send(
            team, *(runs(release, *each, "agent_name", errors=0.1) for each in zip("AB", counts, strict=True))
        )
    for measure in ("error_rate", "latency", "cost"):
        found = explain(team, measure)
        assert (found["like_for_like"], found["within_noise"], found["causes"]) == (None, True, [])


def test_two_mixes_that_cancel_fail_no_gate(team):
    for release, shares in (("1", (9, 3, 3, 1)), ("2", (1, 3, 3, 9))):
        cells = zip("AABB", "xyxy", (3000, 1000, 5000, 3000), shares, strict=True)
        send(team, *(runs(release, name, 20 * n, prompt=size, environment=at) for name, at, size, n in cells))
    same = explain(team, "cost")["like_for_like"]
    assert not same or abs(same["change"]) < 0.05 * same["before"]
    gate(team, "cost_per_run>+5%", "cost_per_run<-5%", code=0)


def test_a_cause_is_named_beside_groups_that_came_and_went(team):
    send(
        team,
        *(runs("1", name, 80, prompt=size) for name, size in (("A", 1000), ("B", 1000), ("gone", 9000))),
        *(runs("2", name, 80, prompt=size) for name, size in (("A", 1000), ("B", 3000), ("new", 500))),
    )
    found = explain(team, "cost")
    assert (found["change"] < 0 < found["like_for_like"]["change"], named(found)[0]) == (True, "B")
    assert ("A" in named(found), "is from longer prompts" in found["summary"]) == (False, True)


@pytest.mark.lengthy
@pytest.mark.parametrize("growth", [1, 1.5])
def test_many_small_groups(team, growth):
    def side(release, factor):
        for user in range(150):
            is_heavy = user % 2
            count = 3 if is_heavy == (release == "1") else 1
            yield from runs(release, f"u{user}", count, "user_id", prompt=(1000 + 4000 * is_heavy) * factor)

    send(team, side("1", 1), side("2", growth))
    found = explain(team, "cost")
    same = found["like_for_like"]
    assert (same["field"], named(found), found["change"] < 0) == ("user_id", [], True)
    assert same["after"] / same["before"] == pytest.approx(growth, rel=0.1)
    gate(team, "cost_per_run>+10%", code=0 if growth == 1 else 2)


def test_releases_of_unequal_age_are_compared_for_a_run(team):
    send(team, *(runs("1", name, 140, days=(0, 14)) for name in "ABC"))
    send(team, *(runs("2", name, 30, days=(14, 17), prompt=5000 if name == "C" else 1000) for name in "ABC"))
    found = explain(team, "cost")
    assert (found["is_total"], found["change"] > 0, named(found)[0]) == (False, True, "C")
    assert (found["after"]["value"], found["parts"][0]["factor"]) == (
        found["after"]["per_run"],
        "prompt_length",
    )
    times = {"before_from": 0, "after_from": 14, "after_to": 17}
    periods = explain(team, "cost", {name: START + timedelta(days=days) for name, days in times.items()})
    assert (periods["summary"].startswith("The cost of a run went"), named(periods)[0]) == (True, "C")
    assert not {"A", "B"} & {*named(found), *named(periods)}


@pytest.mark.lengthy
@pytest.mark.parametrize("grown", ["A", "AB"])
def test_a_loss_of_cache_hits_is_named_beside_a_larger_cause(team, grown):
    size = 1000 + 5400 // len(grown)
    send(team, runs("1", "A", 80), runs("1", "B", 80), runs("1", "C", 80, prompt=2500, cached=0.86))
    send(team, *(runs("2", name, 80, prompt=size if name in grown else 1000) for name in "AB"))
    send(team, runs("2", "C", 80, prompt=2500))
    (cause,) = (each for each in explain(team, "cost")["causes"] if each["value"] == "C")
    assert cause["share"] == pytest.approx(1 / 6, abs=0.03)
    assert cause["description"].endswith("with cache hits 86% → 0%")


def test_the_default_pair_is_two_releases_of_one_agent_under_the_filters(team):
    history = [("shop", "1.0"), ("mail", "7"), ("shop", "1.1"), ("mail", "8"), ("solo", "x")]
    team.api(
        "/traces/batch", [a_run(agent, (n, n + 1), release=name) for n, (agent, name) in enumerate(history)]
    )
    team.settle()
    assert "release 7 → release 8" in text_of(team, "/explore/changes")
    assert "release 1.0 → release 1.1" in text_of(team, "/explore/changes", agent_name="shop")
    assert "7 has 1 run" in text_of(team, "/compare")
    assert "1.0 has 1 run" in text_of(team, "/compare", agent_name="shop")
    assert "two releases of one agent" in text_of(team, "/compare", agent_name="solo")
    found = json.loads(team.cli("explain", "cost", "--field", "release", "--json").stdout)
    assert (found["before"]["label"], found["after"]["label"]) == ("release 7 of mail", "release 8 of mail")
    assert "no agent has runs with more than one release" in (
        team.cli("explain", "cost", "--field", "release", "--agent", "solo", code=1).stderr
    )


def test_a_large_new_customer_does_not_hide_what_happened_to_the_old(team):
    send(
        team,
        runs("1", "A", 200, errors=0.05),
        runs("2", "A", 60, errors=0.35),
        runs("2", "new", 900, errors=0.01),
    )
    assert "customer" in gate(team, "error_rate>+1%", code=2)


def test_a_model_with_no_price_does_not_pass_for_a_cheap_one(team):
    models = (("1", "gpt-4o", 60), ("2", "gpt-4o", 30), ("2", "house-9b", 30))
    send(team, *(runs(*each, "model_name") for each in models))
    found = explain(team, "cost")
    assert [found[side]["partly_priced_count"] for side in ("before", "after")] == [0, 30]
    assert found["summary"].startswith("The cost is not known in full for 30 of 60 runs of release 2")
    assert "cheaper" not in found["summary"]
