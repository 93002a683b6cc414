"""The forms in which senders give a key."""

from base64 import b64encode
from urllib.parse import quote

import grpc
import httpx
import pytest

from spanfold.access.keys import offered_secrets
from tests.support.server import PROTOBUF, Server


def basic(password):
    return "Basic " + b64encode(f"anyone:{password}".encode()).decode()


FORMS = {
    "undecoded": lambda key: {"authorization": "Bearer%20" + quote(key, safe="")},
    "undecoded, with a bare key": lambda key: {"authorization": f"Bearer%20{key}"},
    "x-api-key": lambda key: {"x-api-key": key},
    "basic": lambda key: {"authorization": basic(key)},
    "undecoded basic": lambda key: {"authorization": quote(basic(key), safe="")},
    "beside a proxy's password": lambda key: {"authorization": basic("proxy"), "x-api-key": key},
    "beside a gateway's token": lambda key: {"authorization": "Bearer gateway", "x-api-key": key},
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A server whose key needs encoding, and reads as if it were encoded already."""
    with Server(tmp_path_factory.mktemp("odd") / "data", key="a+b/c=:%41%20z") as running:
        yield running


def answers(server, headers):
    """Of OTLP/HTTP, the API and gRPC."""
    with httpx.Client(base_url=server.url, headers=headers, verify=False) as client:
        otlp = client.post("/v1/traces", headers={"content-type": PROTOBUF})
        api = client.get("/api/v1/traces")
    try:
        server.call(b"", metadata=list(headers.items()))
        code = grpc.StatusCode.OK
    except grpc.RpcError as error:
        code = error.code()
    return otlp.status_code, api.status_code, code


@pytest.mark.parametrize("form", FORMS)
def test_every_transport_takes_the_key_in_each_form(odd, form):
    assert answers(odd, FORMS[form](odd.key)) == (200, 200, grpc.StatusCode.OK)
    assert answers(odd, FORMS[form]("wrong")) == (401, 401, grpc.StatusCode.UNAUTHENTICATED)


@pytest.mark.parametrize("form", FORMS)
def test_a_key_has_its_own_scopes_in_each_form(server, form):
    key = server.new_workspace("ingest").key
    assert answers(server, FORMS[form](key)) == (200, 403, grpc.StatusCode.OK)


@pytest.mark.parametrize(
    "value", ["Basic", "Basic !", "Basic é", "Basic /w==", "Basic a2V5", basic(""), "Bearer%20", "Digest key"]
)
def test_a_header_that_holds_no_key_offers_none(value):
    assert offered_secrets({"authorization": value}) == []


def test_the_cookie_works_behind_a_proxy_with_a_password(team):
    proxy = {"authorization": basic("proxy"), "origin": team.url}
    with httpx.Client(base_url=team.url, headers=proxy) as browser:
        assert browser.get("/traces").headers["location"].startswith("/sign-in")
        browser.post("/sign-in", data={"key": team.key})
        assert [browser.get(path).status_code for path in ("/traces", "/api/v1/traces")] == [200, 200]


def test_another_site_cannot_use_a_password_that_the_browser_remembers(team):
    def status(**headers):
        headers["authorization"] = basic(team.key)
        return httpx.post(f"{team.url}/api/v1/keys", json={"scopes": ["read"]}, headers=headers).status_code

    assert (status(), status(origin=team.url), status(origin="http://other.example")) == (200, 200, 403)


def test_the_mcp_server_takes_no_request_from_another_sites_page(team):
    def status(**headers):
        call = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        accept = {"accept": "application/json, text/event-stream"}
        return team.http.post("/mcp", json=call, headers=accept | headers).status_code

    assert (status(), status(origin=team.url)) == (200, 200)
    rebound = status(origin="http://other.example", host="other.example")
    assert (status(origin="http://other.example"), status(origin="null"), rebound) == (403, 403, 403)
