"""Running a recorded call again, against scripted providers."""

import html
import json
import re

import pytest

from spanfold.mapping.content.tools import tool_definitions
from tests.support.otlp import Trace, traces
from tests.support.pages import source_of, submit, text_of
from tests.support.providers import NAMES, completion
from tests.support.server import Server

SECRET = "my-own-model-key-1234567890"
SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"name": "find", "description": "Finds.", "parameters": SCHEMA}
HISTORY = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "parts": [
            {"type": "text", "content": "Where?"},
            {"type": "blob", "mime_type": "image/png", "content": "AAAA"},
        ],
    },
    {
        "role": "assistant",
        "tool_calls": [{"id": name, "name": "find", "args": {"id": name}} for name in "ab"],
    },
    {"role": "tool", "tool_call_id": "b", "content": "B"},
    {"role": "tool", "tool_call_id": "a", "content": "A"},
]


@pytest.fixture(scope="module")
def server(tmp_path_factory, providers):
    with Server(
        tmp_path_factory.mktemp("playground") / "data", "--log-level", "debug", env=providers.env
    ) as running:
        yield running
        assert (SECRET in running.log, "Traceback" in running.log) == (False, False)


@pytest.fixture
def path(team, providers):
    providers.reset()
    attributes = {
        "gen_ai.input.messages": json.dumps(HISTORY),
        "server.address": "elsewhere.test",
    }
    team.send(
        traces(
            (trace := Trace()).chat(1, 2, attributes=attributes, answer="Before."),
            trace.agent(2, attributes={"gen_ai.tool.definitions": json.dumps([TOOL])}),
        )
    )
    return f"/playground?trace={trace.id.hex()}&call={team.run(trace.id)['llm_calls'][0]['id']}"


def run(team, path, name, **changes):
    fields = {
        "provider": name,
        "model": "m-1",
        "temperature": "0",
        "max_tokens": "",
        "url": "http://127.0.0.1:1",
    }
    fields |= {
        "place": [*"01234", ""],
        "role": [""] * 5 + ["user"],
        "content": ["Be\r\nkind.", "Where?", "", "B", "A", "And?"],
    }
    return submit(team, path, 200, **fields | changes)


def sent_to(team, path, providers, name):
    submit(team, f"/settings/credentials/{name}", secret=f" {SECRET}\n")
    page = run(team, path, name)
    assert re.search(r"assistant Before.* 9 in 4 out finish: \w+ assistant Here.", page), page
    return providers.last


def test_openai(team, path, providers):
    url, headers, body = sent_to(team, path, providers, "openai")
    assert (url, headers["authorization"]) == ("/openai/chat/completions", f"Bearer {SECRET}")
    system, user, asking, first, second, added = body.pop("messages")
    assert (body["model"], body["temperature"], body["tools"]) == (
        "m-1",
        0,
        [{"type": "function", "function": TOOL}],
    )
    assert (system, added) == (
        {"role": "system", "content": "Be\nkind."},
        {"role": "user", "content": "And?"},
    )
    assert user["content"][1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    assert [(call["id"], json.loads(call["function"]["arguments"])) for call in asking["tool_calls"]] == [
        (first["tool_call_id"], {"id": "a"}),
        (second["tool_call_id"], {"id": "b"}),
    ]


def test_anthropic(team, path, providers):
    url, headers, body = sent_to(team, path, providers, "anthropic")
    assert (url.partition("?")[0], headers["authorization"], body["system"], body["max_tokens"]) == (
        "/anthropic/messages",
        f"Bearer {SECRET}",
        "Be\nkind.",
        4096,
    )
    assert [(turn["role"], [block["type"] for block in turn["content"]]) for turn in body["messages"]] == [
        ("user", ["text", "image"]),
        ("assistant", ["tool_use", "tool_use"]),
        ("user", ["tool_result", "tool_result", "text"]),
    ]
    assert body["tools"][0]["input_schema"] == SCHEMA


def test_google(team, path, providers):
    url, headers, body = sent_to(team, path, providers, "google")
    assert (url, headers["x-goog-api-key"]) == ("/google/models/m-1:generateContent", SECRET)
    assert (body["systemInstruction"]["parts"], body["generationConfig"]["temperature"]) == (
        [{"text": "Be\nkind."}],
        0,
    )
    # The results were recorded in the other order, and Gemini pairs them with their calls by place.
    results = [part["functionResponse"]["response"] for part in body["contents"][2]["parts"][:2]]
    assert [[*each.values()] for each in results] == [["A"], ["B"]]
    assert [(turn["role"], [next(iter(part)) for part in turn["parts"]]) for turn in body["contents"]] == [
        ("user", ["text", "inlineData"]),
        ("model", ["functionCall", "functionCall"]),
        ("user", ["functionResponse", "functionResponse"]),
        ("user", ["text"]),
    ]


def test_recorded_sampling_goes_again_and_a_removed_result_takes_its_call_along(team, path, providers):
    stated = {"top_p": 0.1, "stop_sequences": ["Observation:"], "choice.count": 2}
    team.send(
        traces(
            (trace := Trace()).chat(
                1, attributes={f"gen_ai.request.{key}": value for key, value in stated.items()}
            )
        )
    )
    source = source_of(
        team, f"/playground?trace={trace.id.hex()}&call={team.run(trace.id)['llm_calls'][0]['id']}"
    )
    assert "not sent again: choice.count" in source
    sampling = html.unescape(re.search(r'name="sampling" value="([^"]*)"', source)[1])
    submit(team, "/settings/credentials/openai", secret="short")
    run(
        team, path, "openai", sampling=sampling, place=list("123"), role=[""] * 3, content=["Where?", "", "B"]
    )
    body = providers.last[2]
    assert (body["top_p"], body["stop"], len(body["messages"][1]["tool_calls"])) == (0.1, ["Observation:"], 1)
    providers.answer = 400, {"error": {"message": "Bad key short"}}
    assert "Bad key [REDACTED]" in run(team, path, "openai")


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("openai", ["top_k"]),
        ("anthropic", ["seed", "frequency_penalty", "presence_penalty", "top_p", "JSON mode"]),
        ("google", ["JSON mode"]),
    ],
)
def test_each_provider_gets_only_what_it_takes_and_the_page_names_the_rest(team, path, name, left_out):
    submit(team, f"/settings/credentials/{name}", secret=SECRET)
    sampling = {"top_p": 0.9, "top_k": 5, "seed": 1, "frequency_penalty": 0.1, "presence_penalty": 0.1}
    page = run(team, path, name, sampling=json.dumps(sampling), temperature="1.5", json_mode="true")
    assert "assistant Here." in page, page
    assert re.findall(r"(JSON mode|\w+) was not sent", page) == left_out


def test_json_mode_and_the_reasoning_effort_are_sent(team, path, providers):
    submit(team, "/settings/credentials/openai", secret=SECRET)
    run(team, path, "openai", json_mode="true", reasoning="low")
    body = providers.last[2]
    assert (body["response_format"], body["reasoning_effort"]) == ({"type": "json_object"}, "low")


@pytest.mark.parametrize("name", NAMES)
def test_a_providers_reason_is_shown_and_the_call_is_made_once(team, path, providers, name):
    submit(team, f"/settings/credentials/{name}", secret=SECRET)
    providers.answer, before = (
        (429, {"error": {"code": 429, "message": "Out of quota"}}),
        len(providers.requests),
    )
    assert "answered 429: Out of quota" in run(team, path, name)
    assert len(providers.requests) == before + 1


def test_a_credential_serves_only_the_key_that_saved_it_until_it_is_removed(team, path):
    assert "add one in Settings" in text_of(team, path)
    submit(team, "/settings/credentials/openai", secret=SECRET)
    assert "add one in Settings" not in text_of(team, path)
    assert SECRET not in source_of(team, "/settings")
    assert "You have no OpenAI key" in run(
        team.using(team.api("/keys", {"scopes": ["admin"]})["key"]), path, "openai"
    )
    assert SECRET not in submit(team, "/settings/credentials/openai", 422, secret=f"{SECRET} é")
    submit(team, "/settings/credentials/openai", remove="1")
    assert "You have no OpenAI key" in run(team, path, "openai")


@pytest.mark.parametrize(
    ("answer", "changes", "expected"),
    [
        ((401, {"error": {"message": f"Bad key {SECRET[:12]}***"}}), {}, "OpenAI refused your key"),
        (
            (400, {"error": {"message": f"No model for {SECRET}"}}),
            {},
            "answered 400: No model for [REDACTED]",
        ),
        ((200, completion("m", SECRET)), {}, "assistant [REDACTED]"),
        ((200, completion("m", None, refusal="No.")), {}, "assistant No."),
        ((200, ["odd"]), {}, "The call to OpenAI failed"),
        (None, {"provider": "google"}, "You have no Google key"),
        (None, {"temperature": "hot"}, "temperature: Enter a number"),
    ],
)
def test_a_failure_is_explained_keeps_the_edits_and_shows_no_credential(
    team, path, providers, answer, changes, expected
):
    submit(team, "/settings/credentials/openai", secret=SECRET)
    providers.answer = answer
    page = run(team, path, "openai", **changes)
    assert (expected in page, "Be kind." in page, SECRET[:12] in page) == (True, True, False)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.tool.definitions": [{"type": "function", **TOOL}]},
        {
            "gcp.vertex.agent.llm_request": json.dumps(
                {"config": {"tools": [{"function_declarations": [TOOL]}]}}
            )
        },
        {"gen_ai.tool.definitions": json.dumps([{"function_declarations": [TOOL]}])},
        {"llm.tools.0.tool.json_schema": json.dumps({"type": "function", "function": TOOL})},
        {
            f"llm.request.functions.0.{key}": value
            for key, value in (TOOL | {"parameters": json.dumps(SCHEMA)}).items()
        },
        {"ai.prompt.tools": [json.dumps({"name": "find", "description": "Finds.", "inputSchema": SCHEMA})]},
    ],
)
def test_tool_definitions_in_each_dialect(attributes):
    assert [tool._asdict() for tool in tool_definitions(attributes)] == [TOOL]
