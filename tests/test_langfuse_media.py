"""Files that Langfuse's SDK takes out of its spans and uploads apart."""

import json
from base64 import b64encode
from hashlib import sha256
from random import Random

import httpx
import pytest

from tests.support.langfuse import run_sdk
from tests.support.otlp import Trace, traces
from tests.support.server import Server

PICTURE = b"\x89PNG" + Random(0).randbytes(300)
ENCODED = b64encode(PICTURE).decode()
SHOWN = {"modality": "image", "mime_type": "image/png", "data": ENCODED, "uri": None}


def announce(team, trace, data=PICTURE, headers=None, **changes):
    digest = b64encode(sha256(data).digest()).decode()
    body = {"traceId": trace.id.hex(), "contentLength": len(data), "sha256Hash": digest, "field": "input"}
    return team.http.post("/api/public/media", json=body | changes, headers=headers)


def upload(team, trace, data=PICTURE):
    """Returns the reference that the SDK would leave."""
    answer = announce(team, trace, data).json()
    assert put(answer["uploadUrl"], data).status_code == 200
    return reference(answer["mediaId"])


def put(url, data):
    return httpx.put(url, content=data, trust_env=False, timeout=60)


def reference(media_id):
    return f"@@@langfuseMedia:type=image/png|id={media_id}|source=base64_data_uri@@@"


def look(trace, url, number=1):
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
    attributes = {
        "langfuse.observation.type": "generation",
        "langfuse.observation.input": json.dumps(messages),
    }
    return trace.span(number, None, attributes)


def media_of(call):
    return [media for message in call["rendered_input"] for media in message["media"]]


@pytest.mark.lengthy
def test_the_sdk_s_uploads_read_as_if_they_were_inline(team, tmp_path):
    script = f"""
        source = {{"type": "base64", "media_type": "image/png", "data": "{ENCODED}"}}
        parts = [
            {{"type": "text", "text": "What is this?"}},
            {{"type": "image_url", "image_url": {{"url": "data:image/png;base64,{ENCODED}"}}}},
            {{"type": "image", "source": source}},
        ]
        for _ in range(2):
            sent = [{{"role": "user", "content": parts}}]
            with langfuse.start_as_current_observation(name="look", as_type="generation", input=sent) as call:
                print(call.trace_id)
    """
    key = team.api("/keys", {"scopes": ["ingest"]})["key"]
    uploaded, log = run_sdk(key, team.url, tmp_path, script)
    inline, _ = run_sdk(key, team.url, tmp_path, script, LANGFUSE_MEDIA_UPLOAD_ENABLED="false")
    assert (len(uploaded), log) == (2, "")
    for trace_id in uploaded + inline:
        run = team.run(trace_id)
        assert (run["user_input"], media_of(run["llm_calls"][0])) == ("What is this?", [SHOWN, SHOWN])
        step = team.get(f"/api/v1/traces/{trace_id}/spans/{run['spans'][0]['id']}")
        assert media_of(step["llm_calls"][0]) == [SHOWN, SHOWN]


def test_a_file_makes_no_run_and_changes_none(team):
    early, late = Trace(), Trace()
    url = upload(team, early)
    team.send(traces(look(late, url)))
    team.settle()
    before = team.rows()
    assert len(before) == 1
    assert media_of(team.run(late.id)["llm_calls"][0]) == [SHOWN | {"data": None, "uri": url}]
    upload(team, late)
    team.settle()
    assert team.rows() == before
    team.send(traces(look(early, url)))
    for run in map(team.run, (early.id, late.id)):
        assert (media_of(run["llm_calls"][0]), run["spans"][0]["events"]) == ([SHOWN], [])
        assert (run["started_at"], run["ended_at"]) == (
            run["spans"][0]["started_at"],
            run["spans"][0]["ended_at"],
        )


def test_a_trace_is_asked_for_a_file_once(team):
    upload(team, trace := Trace())
    assert announce(team, trace).json()["uploadUrl"] is None


def test_previews_have_a_word_for_a_reference(team):
    trace = Trace()
    sent = json.dumps({"photo": reference("abc")})
    team.send(
        traces(
            trace.span(1, None, {"langfuse.observation.type": "agent", "langfuse.observation.input": sent})
        )
    )
    assert json.loads(team.run(trace.id)["user_input"]) == {"photo": "[media]"}


def test_an_upload_url_takes_only_the_file_that_was_announced(team):
    url = announce(team, trace := Trace()).json()["uploadUrl"]
    assert "has 3 bytes" in put(url, b"abc").json()["detail"]
    assert "SHA-256" in put(url, PICTURE[::-1]).json()["detail"]
    assert [put(other, PICTURE).status_code for other in (url[:-9], url.partition("?")[0])] == [403, 403]
    assert announce(team, trace).json()["uploadUrl"]


@pytest.mark.parametrize(
    ("change", "status"),
    [({"traceId": None}, 422), ({"sha256Hash": "abc"}, 422), ({"contentLength": 32 * 2**20 + 1}, 413)],
)
def test_a_file_that_cannot_be_kept_is_refused_before_it_is_sent(team, change, status):
    assert announce(team, Trace(), **change).status_code == status


def test_a_key_that_only_reads_cannot_upload(server):
    assert announce(server.new_workspace("read"), Trace()).status_code == 403


def test_the_upload_url_is_that_of_a_proxy_in_front(team):
    headers = {"x-forwarded-proto": "https", "x-forwarded-host": "traces.example"}
    url = announce(team, Trace(), headers=headers).json()["uploadUrl"]
    assert url.startswith("https://traces.example/api/public/media/upload?token=")


def test_a_deleted_run_takes_no_file(team):
    team.send(traces((trace := Trace()).agent(1)))
    team.api(f"/traces/{trace.id.hex()}", method="DELETE")
    assert put(announce(team, trace).json()["uploadUrl"], PICTURE).status_code == 409


@pytest.mark.slow
def test_a_file_of_the_largest_size_is_inlined_until_the_response_is_full(team):
    url = upload(team, trace := Trace(), Random(0).randbytes(32 * 2**20))
    team.send(traces(*(look(trace, url, number) for number in range(1, 5))))
    run = team.run(trace.id)
    assert [media_of(call)[0]["uri"] for call in run["llm_calls"]] == [None, None, url, url]
    step = team.get(f"/api/v1/traces/{trace.id.hex()}/spans/{run['spans'][-1]['id']}")
    assert media_of(step["llm_calls"][0])[0]["data"]


@pytest.mark.parametrize("form", ["otlp", "runtrace"])
def test_an_export_holds_the_file(server, team, form):
    team.send(traces(look(trace := Trace(), upload(team, trace))))
    team.settle()
    (other := server.new_workspace()).cli("import", "-", input=team.cli("export", "--format", form).stdout)
    assert media_of(other.run(trace.id)["llm_calls"][0]) == [SHOWN]


def test_no_file_is_kept_when_content_is_dropped(tmp_path):
    with Server(tmp_path, "--drop-content") as server:
        server.send(traces(look(trace := Trace(), upload(server, trace))))
        server.settle()
        exported = server.cli("export").stdout
        assert ("spanfold.media" in exported, ENCODED in exported) == (True, False)
