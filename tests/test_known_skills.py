"""Syncing skills, and the menu."""

from hashlib import sha256

import pytest

from spanfold.errors import CommandError
from spanfold.importer.skill_files import read_skill

BODY = (
    "# Rückgabe\n\nCheck the order date first.\n\n---\n\nRefunds are allowed within thirty days of delivery."
)
CLEAN = f"---\nname: refunds\ndescription: Use when: a refund, as in issue #12\n---\n\n{BODY}\n"
DESCRIPTION = "description: Use when: a refund, as in issue #12"


def write(folder, name, content):
    (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / name / "SKILL.md").write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name / "SKILL.md"


def sync(server, *names, body="A body.", **options):
    return server.api(
        "/skills/sync", {"skills": [{"name": name, "body_markdown": body} for name in names], **options}
    )


def menu(server, agent="support", **request):
    return [
        skill["name"] for skill in server.api("/skills/route", {"agent_name": agent, **request})["skills"]
    ]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-16"),
        "\n\n" + CLEAN.replace("---\n", "--- \n", 2),
        "<!-- Generated.\nDo not edit. -->\n" + CLEAN,
        CLEAN.replace("name: refunds\n", ""),
        CLEAN.replace(
            "name: refunds",
            "# A comment\nName: 'refunds'  # ours\nargument-hint: [a] [b]\nmetadata:\n  name: x",
        ),
        CLEAN.replace(DESCRIPTION, 'description: "Use when: a refund, as in issue #12"\n# A comment'),
        CLEAN.replace(DESCRIPTION, "description: >-\n  Use when: a refund,\n  as in issue #12"),
        CLEAN.replace(DESCRIPTION, "description:\n\tUse when: a refund,\n\tas in issue #12\n# A comment"),
    ],
    ids=range(11),
)
def test_a_skill_file_as_people_save_it(tmp_path, content):
    skill = read_skill(write(tmp_path, "refunds", content))
    assert (skill["name"], skill["body_markdown"].strip()) == ("refunds", BODY)
    assert " ".join(skill["description"].split()) == DESCRIPTION.partition(" ")[2]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("---\nname: a\nA body", "no closing ---"),
        ("---\nname: a\n---\n \n", "no body"),
        ("---\nname: [a\n---\nA body", "name is not valid YAML"),
        (CLEAN.encode("latin-1"), "save it as UTF-8"),
    ],
)
def test_a_broken_skill_file_is_explained(tmp_path, content, words):
    with pytest.raises(CommandError, match=words):
        read_skill(write(tmp_path, "a", content))


def test_syncing_a_folder(team, tmp_path):
    write(tmp_path, "a/refunds", CLEAN), write(tmp_path, "b/refunds", CLEAN)
    write(tmp_path, "plain", "No front matter."), write(tmp_path, "plain/examples/inner", "Only an example.")
    write(tmp_path, "deploy", "---\ndisable-model-invocation: true\n---\nShip it.")
    bad = write(tmp_path, "bad", "---\nname: a/b\n---\nA body")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    ended = team.cli("skills", "sync", tmp_path, code=1)
    assert ended.stdout.split()[2:] == ["refunds", "v1", "new", "deploy", "v1", "new", "plain", "v1", "new"]
    assert ended.stderr.startswith(f"{bad}: name: ")
    assert "letters, digits" in ended.stderr
    assert menu(team) == ["plain", "refunds"]
    assert team.http.get("/api/v1/skills/deploy/body", params={"agent_name": "support"}).status_code == 404

    bad.unlink()
    write(tmp_path, "a/refunds", CLEAN.replace("#12", "#13")), write(tmp_path, "plain", "Edited.")
    ended = team.cli("skills", "sync", tmp_path, code=1)
    assert (
        " ".join(ended.stdout.split()[2:])
        == "refunds v1 new description deploy v1 unchanged plain v2 changed"
    )
    assert "has the same name" in ended.stderr
    body = team.get("/api/v1/skills/refunds/body")
    assert (body["body"], body["content_hash"]) == (BODY, "sha256:" + sha256(BODY.encode()).hexdigest())
    assert (
        team.get("/api/v1/skills/plain/body", version=1, max_chars=2).items()
        >= {"body": "No", "truncated": True}.items()
    )
    team.cli("skills", "remove", "plain", "--agent", "support")
    assert (menu(team), menu(team, "other")) == (["refunds"], ["plain", "refunds"])
    assert team.cli("skills", "list").stdout.splitlines()[2].split() == ["plain", "v2", "0", "0", "0"]


def test_whose_menu_a_skill_is_in(team):
    (
        sync(team, "own", agent_name="support"),
        sync(team, "nobodys", offer_scope="restricted"),
        sync(team, "shared"),
    )
    assert (menu(team), menu(team, "other")) == (["own", "shared"], ["shared"])
    assert team.http.get("/api/v1/skills/own/body", params={"agent_name": "other"}).status_code == 404
    team.api("/agents/support/skills/own", method="DELETE")
    assert sync(team, "own", agent_name="support", add_to_agent="unless_removed")["kept_off"] == ["own"]
    assert menu(team) == ["shared"]
    assert sync(team, "own", agent_name="support")["added"] == ["own"]
    assert [skill["name"] for skill in team.get("/api/v1/skills/menu", agent_name="support")["skills"]] == [
        "own",
        "shared",
    ]


def test_an_old_checkout_does_not_undo_a_newer_body(team):
    sync(team, "a", body="New.")
    old = {"name": "a", "body_markdown": "Old.", "local_updated_at": "2020-01-01T00:00:00Z"}
    (action,) = team.api("/skills/sync", {"skills": [old], "conflict_policy": "newer_wins"})["actions"]
    assert (action["action"], action["body_markdown"], action["version_number"]) == ("pulled", "New.", 1)
    assert team.api("/skills/sync", {"skills": [old]})["actions"][0]["new_version_number"] == 2


def test_a_commit_that_is_older_than_the_last_deployment_still_wins(team):
    def deploy(body, day):
        skill = {"name": "a", "body_markdown": body, "local_updated_at": f"2020-01-0{day}T00:00:00Z"}
        (action,) = team.api("/skills/sync", {"skills": [skill], "conflict_policy": "newer_wins"})["actions"]
        return action["action"], action["version_number"]

    assert [deploy("One.", 1), deploy("Two.", 2), deploy("One.", 1)] == [
        ("created", 1),
        ("pushed", 2),
        ("pulled", 2),
    ]


def test_an_agents_start_does_not_bring_back_a_removed_skill(team):
    sync(team, "a"), team.api("/skills/a", method="DELETE")
    report = sync(team, "a", conflict_policy="newer_wins", agent_name="support")
    assert (report["added"], report["kept_off"], menu(team)) == ([], ["a"], [])
    sync(team, "a")
    assert menu(team) == ["a"]


def test_the_menu_is_ranked_only_when_it_does_not_fit(team):
    about = {
        "billing": "Invoices for an order",
        "refund-policy": "Money back for an order",
        "shipping": "配送 of an order",
    }
    team.api(
        "/skills/sync",
        {
            "skills": [
                {"name": name, "description": text, "body_markdown": "x"} for name, text in about.items()
            ]
        },
    )
    assert menu(team, query="Refunds for my order?", top_k=3) == list(about)
    assert menu(team, query="Refunds for my order?", top_k=2) == ["refund-policy", "billing"]
    assert menu(team, query="配送はいつ", top_k=1) == ["shipping"]
    assert [team.api("/skills/route", {"top_k": size})["truncated"] for size in (2, 3)] == [True, False]


def test_the_sdks_own_syncs(team, sdk):
    write(sdk.folder / ".agents" / "skills", "refunds", CLEAN.replace(DESCRIPTION, "description: Refunds"))
    sdk.python("""
        import decimalai, decimalai.langchain
        decimalai.init()
        decimalai.langchain.instrument(agent_name="support", disk_sync=True)
    """)
    assert (menu(team), menu(team, "other")) == (["refunds"], [])
    write(
        sdk.folder / ".agents" / "skills",
        "refunds",
        CLEAN.replace(DESCRIPTION, "description: Refunds") + "More.",
    )
    write(sdk.folder / ".agents" / "skills", "deploy", "---\ndisable-model-invocation: true\n---\nShip it.")
    assert "refunds → v2" in sdk.cli("skills", "sync", ".agents/skills", "--to-agent", "support")
    assert menu(team) == ["refunds"]
    assert sdk.cli("skills", "list").split()[-2:] == ["refunds", "v2"]
