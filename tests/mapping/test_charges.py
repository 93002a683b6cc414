"""Cost by the real seller, and by every unit that a record reports."""

import json
import random

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from spanfold.config.redaction import Redaction
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.model.record import from_micros
from tests.support.folding import fold_one, fold_spans
from tests.support.otlp import T0, Trace, traces

trace = Trace()
WHEN = from_micros(T0 // 1000)
PICTURE = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "aGk="}


def call_of(model, tokens=(10_000, 1_000), provider="openai", number=1, parent=None, **extra):
    attributes = {"gen_ai.request.model": model, "gen_ai.provider.name": provider} | extra
    return trace.chat(number, parent, tokens, attributes)


def cost(*spans):
    """It must be the same when the content is dropped."""
    run = fold_spans(*spans)
    bare = fold_one(traces(*spans), redactor=Redactor(Redaction(drop_content=True)))
    assert (bare["cost_usd"], bare["cost_partial"]) == (run["cost_usd"], run["cost_partial"])
    return run["cost_usd"], run["cost_partial"]


def theirs(model, seller, tokens=(10_000, 1_000), **units):
    usage = Usage(input_tokens=tokens[0], output_tokens=tokens[1], **units)
    return pytest.approx(
        float(calc_price(usage, model, provider_id=seller, genai_request_timestamp=WHEN).total_price)
    )


def replying(*parts):
    return {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}


def with_response(response):
    return {"openinference.span.kind": "LLM", "output.value": json.dumps(response)}


@pytest.mark.parametrize(
    ("model", "address", "seller"),
    [
        ("openai/gpt-oss-120b", "api.groq.com", "groq"),
        ("deepseek/deepseek-r1", "openrouter.ai", "openrouter"),
        ("deepseek-reasoner", "api.deepseek.com", "deepseek"),
        ("gpt-4o", "shop.openai.azure.com", "azure"),
        ("gpt-4o", "localhost", "openai"),
        ("gpt-4o", "llm.corp.test", "openai"),
        ("gemini-2.5-flash", "127.0.0.1", "google"),
        ("deepseek-r1:8b", "localhost", None),
        ("deepseek-r1:8b", None, None),
        ("deepseek-r1", "gpu-7.corp.test", None),
        ("mistral", "localhost", None),
        ("gpt-oss-120b", "127.0.0.1", None),
        ("openai/gpt-oss-120b", None, None),
        ("gpt-4o", "api.groq.com", None),
    ],
)
def test_the_address_says_whose_price_it_is(model, address, seller):
    expected = (theirs(model, seller), False) if seller else (None, True)
    assert cost(call_of(model, **{"server.address": address})) == expected
    # A framework's span around it knows no address.
    assert cost(call_of(model), call_of(model, number=2, parent=1, **{"server.address": address})) == expected


SEARCH = {"type": "web_search_call", "status": "completed", "action": {"type": "search"}}


@pytest.mark.parametrize(
    ("model", "seller", "attributes", "units"),
    [
        ("gemini-2.5-flash-image", "google", replying(PICTURE), {"output_image_tokens": 1000}),
        ("gemini-2.5-flash-image", "google", {"gen_ai.output.type": "image"}, {"output_image_tokens": 1000}),
        ("gemini-2.5-flash-image", "google", replying({"type": "text", "content": "No."}), {}),
        (
            "gemini-2.5-flash-image",
            "google",
            with_response(
                {"usageMetadata": {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 900}]}}
            ),
            {"output_image_tokens": 900},
        ),
        (
            "gpt-audio",
            "openai",
            {"llm.token_count.prompt_details.audio": 900, "llm.token_count.completion_details.audio": 900},
            {"input_audio_tokens": 900, "output_audio_tokens": 900},
        ),
        (
            "claude-sonnet-4-5",
            "anthropic",
            {"gen_ai.usage.cache_write.input_tokens": 5000}
            | with_response(
                {
                    "usage": {
                        "cache_creation": {
                            "ephemeral_5m_input_tokens": 1000,
                            "ephemeral_1h_input_tokens": 4000,
                        },
                        "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1},
                    }
                }
            ),
            {"cache_write_tokens": 5000, "cache_write_1h_tokens": 4000, "web_searches": 2},
        ),
        (
            "gpt-5-mini",
            "openai",
            with_response({"output": [SEARCH] * 3 + [SEARCH | {"action": {"type": "open_page"}}]}),
            {"web_searches": 3},
        ),
        (
            "gpt-5-mini",
            "openai",
            replying({"type": "server_tool_call", "name": "web_search"}),
            {"web_searches": 1},
        ),
        ("gpt-5-mini", "openai", replying({"type": "tool_call", "name": "web_search"}), {}),
    ],
)
def test_every_unit_is_priced_wherever_it_is_reported(model, seller, attributes, units):
    assert cost(call_of(model, provider=seller, **attributes)) == (theirs(model, seller, **units), False)


@pytest.mark.parametrize(
    ("model", "seller", "attributes"),
    [
        ("gpt-5-mini", "openai", with_response({"output": [{"type": "code_interpreter_call"}]})),
        ("gpt-5-mini", "openai", with_response({"output": [{"type": "image_generation_call"}]})),
        ("deepseek-chat", "deepseek", {"gen_ai.usage.web_search_requests": 1}),
        ("gemini-2.5-flash-image", "google", {}),
        ("gemini-2.5-flash-image", "google", replying({"type": "text", "content": "Here."}, PICTURE)),
        ("gpt-audio", "openai", {"gen_ai.usage.audio.output_tokens": 5000}),
    ],
)
def test_a_charge_that_cannot_be_priced_makes_the_cost_partial(model, seller, attributes):
    assert cost(call_of(model, provider=seller, **attributes)) == (theirs(model, seller), True)


NAMES = {
    "input_audio_tokens": ("input_audio_mtok", "gen_ai.usage.audio.input_tokens"),
    "input_image_tokens": ("input_image_mtok", "gen_ai.usage.details.input_image_tokens"),
    "input_video_tokens": ("input_video_mtok", "gen_ai.usage.details.video_prompt_tokens"),
    "output_audio_tokens": ("output_audio_mtok", "llm.token_count.completion_details.audio"),
    "output_image_tokens": ("output_image_mtok", "gen_ai.usage.image.output_tokens"),
    "output_video_tokens": ("output_video_mtok", "gen_ai.usage.video.output_tokens"),
    "cache_audio_read_tokens": ("cache_audio_read_mtok", "gen_ai.usage.audio.cache_read.input_tokens"),
    "cache_image_read_tokens": ("cache_image_read_mtok", "gen_ai.usage.image.cache_read.input_tokens"),
    "cache_write_1h_tokens": (
        "cache_write_1h_mtok",
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
    ),
    "web_searches": ("web_searches_kcount", "gen_ai.usage.server_tool_use.web_search_requests"),
    "storage_searches": ("storage_searches_kcount", "gen_ai.usage.details.file_search_calls"),
}


def test_every_model_that_has_other_units_costs_what_genai_prices_says():
    chance, compared = random.Random(5), 0
    for seller, model in ((each, model) for each in providers for model in each.models):
        table = model.get_prices(WHEN)
        priced = [unit for unit, (key, _) in NAMES.items() if getattr(table, key) is not None]
        if not priced or table.input_mtok is None or seller.find_model(model.id.lower()) is not model:
            continue
        units = {
            unit: chance.randrange(1, 9) * (10 if "cache" in unit else 1 if "searches" in unit else 100)
            for unit in priced
        }
        units |= {
            f"input_{unit[6:11]}_tokens": units.get(f"input_{unit[6:11]}_tokens", 90)
            for unit in priced
            if "_read_" in unit
        }
        tokens = (chance.choice([9000, 300_000]), 4000)
        attributes = {NAMES[unit][1]: count for unit, count in units.items()} | {
            "gen_ai.usage.cache_read.input_tokens": 300,
            "gen_ai.usage.text.cache_read.input_tokens": 300
            - sum(units[unit] for unit in units if "_read_" in unit),
            "gen_ai.usage.cache_write.input_tokens": 200,
            "decimal.session_id": f"{seller.id} {model.id}",
        }
        usage = Usage(
            input_tokens=tokens[0], output_tokens=4000, cache_read_tokens=300, cache_write_tokens=200, **units
        )
        expected = model.calc_price(usage, seller, genai_request_timestamp=WHEN).total_price
        run = fold_spans(call_of(model.id, tokens, seller.id, **attributes))
        assert (run["cost_usd"], run["cost_partial"]) == (pytest.approx(float(expected)), False), run[
            "session_id"
        ]
        compared += 1
    assert compared > 150
