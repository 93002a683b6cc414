"""Signing in to the dashboard, and what its cookie may do."""

import re
import signal

import httpx
import pytest

from spanfold.access.seal import Seal
from tests.support.pages import OURS, submit, text_of, words
from tests.support.posted import a_run, post
from tests.support.server import Server


@pytest.fixture
def visitor(server):
    with httpx.Client(base_url=server.url) as http:
        yield http


def sign_in(visitor, key, **fields):
    return visitor.post("/sign-in", data={"key": key, **fields}, headers=OURS)


def test_the_first_starts_link_signs_in_and_later_logs_have_none(tmp_path):
    with Server(tmp_path / "data", key=None) as server, httpx.Client(follow_redirects=True) as visitor:
        link = re.search(r"\S+ticket=\S+", server.banner)[0]
        assert server.key not in link
        assert "This link has expired" in visitor.get(link[:-9]).text
        assert "No runs yet" in visitor.get(link).text
        visitor.cookies = {"decimal_session": link.partition("=")[2]}
        assert visitor.get(f"{server.url}/api/v1/traces").status_code == 401
        server.stop(), server.start()
        assert "ticket" not in server.banner


def test_the_link_ends_after_a_day_and_the_cookie_after_two_weeks(tmp_path):
    with Server(tmp_path / "data", key=None) as server, httpx.Client() as visitor:
        link = re.search(r"\S+ticket=\S+", server.banner)[0]
        visitor.get(link)
        for days, expected in ((0.9, [303, 200]), (1.1, [401, 200]), (14.1, [401, 303])):
            server.stop(signal.SIGKILL)
            server.before = f"import time; real = time.time; time.time = lambda: real() + {days} * 86_400"
            server.start_again()
            assert [httpx.get(link).status_code, visitor.get(f"{server.url}/traces").status_code] == expected


def test_a_key_signs_in_until_it_is_revoked(team, visitor):
    run = post(team, a_run("mine"))
    assert (
        visitor.get(f"/traces/{run}?tab=contract").headers["location"]
        == f"/sign-in?next=%2Ftraces%2F{run}%3Ftab%3Dcontract"
    )
    assert sign_in(visitor, "wrong").status_code == 401
    assert "scope 'read'" in words(sign_in(visitor, team.api("/keys", {"scopes": ["ingest"]})["key"]).text)
    made = team.api("/keys", {"scopes": ["read"]})
    reply = sign_in(visitor, f" {made['key']}\n", next=f"/traces/{run}")
    cookie = reply.headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, made["key"] in cookie) == (True, True, False)
    assert "mine" in visitor.get(reply.headers["location"]).text
    assert visitor.get(f"/api/v1/traces/{run}").json()["agent_name"] == "mine"
    for path in (f"/traces/{run}/annotations", "/settings", f"/settings/keys/{made['id']}/revoke"):
        assert visitor.post(path, data={"notes": "x", "scopes": "admin"}, headers=OURS).status_code == 403
    submit(team, f"/settings/keys/{made['id']}/revoke")
    assert [visitor.get(path).status_code for path in ("/traces", "/api/v1/traces")] == [303, 401]


@pytest.mark.parametrize("target", ["//other.test", "/\\other.test", "https://other.test", "/\t/other.test"])
def test_signing_in_never_leads_to_another_site(team, visitor, target):
    assert sign_in(visitor, team.key, next=target).headers["location"] == "/traces"


@pytest.mark.parametrize(
    "headers",
    [{}, {"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "http://127.0.0.1:1"}],
    ids=str,
)
def test_another_site_cannot_write_with_the_cookie(team, visitor, headers):
    run = post(team, a_run())
    sign_in(visitor, team.key)
    for path in (f"/traces/{run}/annotations", f"/api/v1/traces/{run}/annotations", "/sign-in", "/sign-out"):
        assert visitor.post(path, json={"notes": "x"}, headers=headers).status_code == 403
    own = visitor.post(f"/api/v1/traces/{run}/annotations", json={"notes": "x"}, headers={"Origin": team.url})
    assert own.status_code == 200


def test_a_workspace_can_be_chosen_only_among_the_keys_own(server, team, visitor):
    other = server.new_workspace()
    run = post(other, a_run("theirs", session_id="s", llm_calls=[{"id": "c", "rendered_input": "theirs"}]))
    other.settle()
    for path in (
        f"/traces/{run}",
        f"/traces/{run}?call=c&part=step",
        "/sessions/s",
        f"/playground?trace={run}&call=c",
    ):
        assert "theirs" in text_of(other, path)
        text_of(team, path, 404)
    assert "theirs" not in text_of(team, "/traces", search=run) + text_of(team, "/agents")
    sign_in(
        visitor,
        server.api("/keys", {"scopes": ["read"], "workspaces": [team.workspace, other.workspace]})["key"],
    )
    assert visitor.post("/workspace", data={"workspace": "default"}, headers=OURS).status_code == 403
    visitor.post("/workspace", data={"workspace": other.workspace}, headers=OURS)
    assert visitor.get(f"/traces/{run}").status_code == 200
    assert visitor.get(f"/traces/{run}?workspace={team.workspace}").status_code == 404
    assert visitor.get("/traces?workspace=default").status_code == 403
    cookies = dict(visitor.cookies)
    visitor.post("/sign-out", headers=OURS)
    visitor.cookies = cookies
    assert visitor.get("/traces").status_code == 303


def test_a_seal_opens_only_under_its_own_key_and_purpose_and_in_time():
    sealed = (seal := Seal("one")).close("a", "text")
    opened = (
        seal.open("a", sealed),
        seal.open("b", sealed),
        Seal("two").open("a", sealed),
        seal.open("a", sealed, -1),
    )
    assert opened == ("text", None, None, None)
