"""Grouping what users asked, and keeping the groups."""

import random
from collections import Counter

import pytest

from spanfold.insights.topics.report import topics_in
from spanfold.storage.runs.sampling import AskedRun
from tests.support.conversations import conversation, hexes, send
from tests.support.disk import rows_holding
from tests.support.pages import submit
from tests.support.scores import becomes

ENGLISH = {
    "warranty": ["Is my {} still under warranty?", "Does the warranty cover a broken {}?"],
    "parcel": ["Where is the parcel with my {}?", "My parcel is late, and has the {} in it."],
    "password": ["I forgot my password.", "How do I reset a password for the {} shop?"],
}
JAPANESE = {
    "保証": ["{}の保証期間はいつまでですか", "壊れた{}は保証の対象になりますか"],
    "配送": ["{}の配送状況を教えてください", "配送が遅れていて{}が届きません"],
}
THINGS = ("lamp", "kettle", "toaster", "heater", "radio", "fan")
TEMPLATE = "You are a shop's assistant. Ticket {}. Answer the question politely.\n\nCustomer: {}\n\nBe brief."


def questions(forms, count):
    chance = random.Random(1)
    subjects = chance.choices([*forms], k=count)
    return [(subject, chance.choice(forms[subject]).format(chance.choice(THINGS))) for subject in subjects]


@pytest.mark.parametrize("template", ["{1}", TEMPLATE], ids=["bare", "in a template"])
@pytest.mark.parametrize("forms", [ENGLISH, JAPANESE], ids=["English", "Japanese"])
def test_each_topic_is_of_one_subject_and_shows_no_template(forms, template):
    asked = questions(forms, 300)
    runs = [
        AskedRun(str(n), template.format(n, text), "a", str(n), n, "success", 0, [])
        for n, (_, text) in enumerate(asked)
    ]
    topics = topics_in(runs).topics
    subjects = [Counter(asked[int(n)][0] for n in topic.trace_ids) for topic in topics]
    assert ({*map(len, subjects)}, sum(topic.run_count for topic in topics)) == ({1}, 300)
    assert len(topics) <= 2 * len(forms)
    assert not any(
        word in topic.name + topic.typical_question for topic in topics for word in ("assistant", "brief")
    )


def test_a_topic_has_its_figures_and_its_trend(team):
    early = [conversation(text, at=n) for n, (_, text) in enumerate(questions({"a": ENGLISH["parcel"]}, 30))]
    late = [
        conversation("I forgot my password.", at=1000 + n, error="no" if n < 5 else None) for n in range(20)
    ]
    send(team, *early, *late)
    parcel, password = team.get("/api/v1/topics")["topics"]
    assert (hexes(password["trace_ids"]), "parcel" in parcel["name"]) == (
        {run_id for run_id, _ in late},
        True,
    )
    figures = [password[key] for key in ("typical_question", "share", "cost_usd", "error_rate", "change")]
    assert figures == ["I forgot my password.", 0.4, 0.007, 0.25, "rising"]
    assert "I forgot my password." in team.cli("topics").stdout


def test_kept_topics_label_every_run_and_can_be_renamed(team):
    def by_topic():
        rows = team.get("/api/v1/breakdown", by="score.topic")["rows"]
        return {row["key"]["score.topic"]: row["count"] for row in rows}

    send(
        team, *(conversation(TEMPLATE.format(n, text)) for n, (_, text) in enumerate(questions(ENGLISH, 90)))
    )
    found = {each["name"]: each["run_count"] for each in team.get("/api/v1/topics")["topics"]}
    submit(team, "/insights/topics")
    becomes(by_topic, found)
    name = next(name for name in found if "warranty" in name)
    team.cli("topics", "--rename", name, "Warranty")
    (new,) = send(team, conversation(TEMPLATE.format(1, "Is this blender under warranty?")))
    becomes(lambda: by_topic().get("Warranty"), found[name] + 1)
    assert (team.rows()[new]["scores"], team.rows()[new]["eval_verdict"]) == ({"topic": "Warranty"}, None)
    team.api("/evaluators/topic", {"labels": ["one"]}, 422, "PATCH")
    report = team.get("/api/v1/evaluators/topic")
    assert (report["labelled"], report["undecided"]) == (91, 0)
    assert "choose another name" in team.cli("topics", "--keep", "--agent", "helper", code=1).stderr
    assert team.page(service_name="spanfold")["total"] == 0


def test_a_kept_topic_holds_no_deleted_users_words(own_server):
    server, word = own_server, "zyzzyvas"
    runs = [
        conversation(text, attributes={"user.id": f"u-{n}"})
        for n, (_, text) in enumerate(questions(ENGLISH, 60))
    ]
    send(server, *runs, *(conversation(f"Feed {word} {n}", attributes={"user.id": "odd"}) for n in range(12)))
    assert word in server.cli("topics").stdout
    server.cli("topics", "--keep")
    becomes(lambda: server.page(where="score.topic=")["total"], 0)
    server.api("/users/odd/traces", method="DELETE")
    server.api("/purge")
    assert word not in server.http.get("/api/v1/evaluators").text
    assert not rows_holding(server, word)
