"""A call's cost is right, or its run has a doubt, however the emitter spells tiers, counts and bills."""

import json
import random
from decimal import Decimal

import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult
from langchain_openai.chat_models.base import _create_usage_metadata
from langfuse.langchain.CallbackHandler import _parse_usage

from spanfold.config.redaction import Redaction
from spanfold.mapping.prices.book import PriceBook
from spanfold.mapping.redaction.redactor import Redactor
from tests.support.folding import fold_one, fold_requests
from tests.support.otlp import Trace, traces
from tests.support.recordings import EVERY_CASE, case

trace = Trace()
# By this day the tables have every tier that these tests use.
DAY = 100 * 86_400_000
OPUS = "claude-opus-5"
TOKENS = {"prompt_tokens": 10_000, "completion_tokens": 1_000, "total_tokens": 11_000}


def call(model, attributes=None, tokens=(10_000, 1_000), number=1, parent=None, at=(0, 1000), **span):
    named = {
        "gen_ai.request.model": model,
        "gen_ai.provider.name": "anthropic" if "claude" in model else "openai",
    }
    return trace.chat(
        number, parent, tokens, named | (attributes or {}), at=(DAY + at[0], DAY + at[1]), **span
    )


def priced(*spans, scope="app", **known):
    """The cost and the doubts, which must be the same when the content is dropped."""
    request = traces(*spans, scope=scope)
    run, bare = (
        fold_one(request, redactor=Redactor(Redaction(drop_content=drop)), **known) for drop in (False, True)
    )
    assert (bare["cost_usd"], bare["doubts"]) == (run["cost_usd"], run["doubts"])
    # These prompts are long so that their prices are round, and few of them count the cache.
    doubts = [doubt for doubt in run["doubts"] if doubt != "no_cache_count"]
    assert run["cost_partial"] is bool(doubts)
    return run["cost_usd"] and round(run["cost_usd"], 9), *doubts


def replied(response):
    return {"openinference.span.kind": "LLM", "output.value": json.dumps(response)}


def completion(usage=None, **fields):
    choice = {"message": {"role": "assistant", "content": "Yes."}, "finish_reason": "stop"}
    return {"choices": [choice], "usage": TOKENS | (usage or {}), **fields}


def message(**usage):
    counts = {"input_tokens": 10_000, "output_tokens": 1_000} | usage
    return {"content": [{"type": "text", "text": "Yes."}], "stop_reason": "end_turn", "usage": counts}


def langchain_result(usage_metadata, **response_metadata):
    fields = {
        "content": "Yes.",
        "type": "ai",
        "usage_metadata": usage_metadata,
        "response_metadata": response_metadata,
    }
    return {"generations": [[{"text": "Yes.", "message": {"lc": 1, "kwargs": fields}}]]}


def langfuse(**fields):
    return {"langfuse.observation.type": "generation"} | {
        f"langfuse.observation.{name}": json.dumps(value) for name, value in fields.items()
    }


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.response.service_tier": "flex"},
        {"openai.request.service_tier": "flex"},
        {"openai.request.service_tier": "priority", "openai.response.service_tier": "flex"},
        {"langsmith.metadata.service_tier": "flex"},
        {"service_tier": '"flex"'},
        {"llm.invocation_parameters": '{"service_tier": "flex"}'},
        {
            "ai.operationId": "ai.generateText.doGenerate",
            "ai.response.providerMetadata": '{"openai": {"serviceTier": "flex"}}',
        },
        {"gen_ai.usage.input_token_details": '{"flex": 10000}'},
        replied(completion(service_tier="flex")),
        replied(langchain_result(None, service_tier="flex")),
        replied(
            {"id": "batch_req_1", "custom_id": "a", "response": {"body": completion(service_tier="default")}}
        ),
        replied({"object": "batch", "usage": {"input_tokens": 10_000, "output_tokens": 1_000}}),
        {"openai.batch.id": "batch_1"},
        {"url.full": "https://api.openai.com/v1/batches/batch_1"},
    ],
)
def test_a_tier_at_half_price_is_found_wherever_it_is(attributes):
    assert priced(call("gpt-5", attributes)) == (0.01125,)


@pytest.mark.parametrize(
    "attributes",
    [
        {"openai.request.service_tier": "flex", "openai.response.service_tier": "default"},
        {"openai.request.service_tier": "auto"},
        {"customer.service_tier": "priority", "disk.usage.bytes": 5},
        replied({"usage": {"kilowatts": 4, "cost": 90}, "speed": "slow"}),
        replied(completion({"total_cost": 0})),
        {"gen_ai.request.speed": 1},
        replied(
            completion({"queue_time": 0.2, "completion_tokens_details": {"rejected_prediction_tokens": 9}})
        ),
        replied(completion({"prompt_cache_miss_tokens": 10_000, "num_sources_used": 0})),
    ],
)
def test_what_changes_no_price_raises_no_doubt(attributes):
    assert priced(call("gpt-5", attributes)) == (0.0225,)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (replied(message(speed="fast")), (0.15,)),
        (replied(langchain_result(None, usage=message(speed="fast")["usage"])), (0.15,)),
        (langfuse(usage_details=message(speed="fast")["usage"]), (0.15,)),
        ({"gen_ai.request.speed": "fast"}, (0.15,)),
        (replied(message(speed="standard", service_tier="standard", inference_geo="global")), (0.075,)),
        (replied(message(inference_geo="us")), (0.0825,)),
        ({"anthropic.response.service_tier": "batch"}, (0.0375,)),
        (replied({"custom_id": "a", "result": {"message": message(service_tier="batch")}}), (0.0375,)),
        ({"anthropic.response.service_tier": "priority"}, (0.075, "unpriced_tier")),
        ({"anthropic.beta": ["fast-mode-2026-02-01"]}, (0.075, "unpriced_tier")),
        (replied(message(iterations=[{"type": "message", "input_tokens": 10_000}])), (0.075,)),
        (
            replied(message(iterations=[{"type": "compaction", "input_tokens": 90_000}])),
            (0.075, "unread_usage"),
        ),
    ],
)
def test_anthropics_terms(attributes, expected):
    assert priced(call(OPUS, attributes)) == expected


def test_the_tracer_that_saw_the_speed_prices_the_call():
    sdks = {
        "server.address": "api.anthropic.com",
        "anthropic.response.service_tier": "standard",
        "anthropic.beta": ["fast-mode-1"],
    }
    assert priced(call(OPUS, replied(message(speed="fast"))), call(OPUS, sdks, number=2, parent=1)) == (0.15,)


def test_vertex_names_its_tier_as_a_kind_of_traffic():
    def cost(traffic):
        usage = {"promptTokenCount": 10_000, "candidatesTokenCount": 1_000, "trafficType": traffic}
        reply = {"candidates": [{"content": {"parts": [{"text": "Yes."}]}}], "usageMetadata": usage}
        return priced(call("gemini-4-neon", replied(reply)))

    (standard,) = cost("ON_DEMAND")
    assert cost("ON_DEMAND_FLEX") == (pytest.approx(standard / 2),)
    assert cost("PROVISIONED_THROUGHPUT") == (standard, "unpriced_tier")


@pytest.mark.parametrize(("tier", "factor"), [(None, 1), ("flex", 0.5), ("priority", 2)])
def test_langchains_and_langfuses_own_counts_of_each_tier(tier, factor):
    details = {
        "prompt_tokens_details": {"cached_tokens": 4_000, "cache_write_tokens": 2_000},
        "completion_tokens_details": {"reasoning_tokens": 600},
    }
    counts = _create_usage_metadata(TOKENS | details, tier)
    result = LLMResult(generations=[[ChatGeneration(message=AIMessage("Yes.", usage_metadata=counts))]])
    expected = (pytest.approx(factor * (4_000 * 5 + 4_000 * 0.5 + 2_000 * 6.25 + 1_000 * 30) / 1e6),)
    assert priced(call("gpt-5.6-sol", replied(langchain_result(counts)), None)) == expected
    assert priced(call("gpt-5.6-sol", langfuse(usage_details=_parse_usage(result)), None)) == expected


@pytest.mark.parametrize(
    "usage",
    [
        {
            "input": 4000,
            "input_cache_creation_5m": 1000,
            "input_cache_creation_1h": 4000,
            "cache_creation_input_tokens": 1000,
        },
        {
            "input": 4000,
            "input_ephemeral_5m_input_tokens": 2000,
            "input_ephemeral_1h_input_tokens": 4000,
            "input_cache_creation": 0,
        },
        {
            "input": 0,
            "total": 11_000,
            "input_cache_creation": 6000,
            "input_ephemeral_5m_input_tokens": 2000,
            "input_ephemeral_1h_input_tokens": 4000,
        },
    ],
)
def test_langfuses_cache_writes_count_once(usage):
    assert priced(call(OPUS, langfuse(usage_details=usage | {"output": 1000}), None)) == (0.0975,)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.usage.input_cached_tokens": 8000},
        {"gen_ai.usage.prompt_tokens_details.cached_tokens": "8000"},
        {"llm.usage.promptCacheHitTokens": 8000},
        {
            "gen_ai.usage.cache_read.input_tokens": 0,
            "acme.usage": json.dumps(TOKENS | {"num_cached_tokens": 8000}),
        },
    ],
)
def test_cache_reads_under_any_name(attributes):
    assert priced(call("gpt-5", attributes)) == (0.0135,)


def test_openais_long_cache_writes():
    def writes(model, **lifetimes):
        details = {"cache_write_tokens": 6000, "cache_write_tokens_details": lifetimes}
        return priced(call(model, replied(completion({"prompt_tokens_details": details}))))

    assert writes("gpt-6.2-sol", ttl_30m_tokens=6000, ttl_12h_tokens=0) == (0.033,)
    assert writes("gpt-6.2-sol", ttl_30m_tokens=2000, ttl_12h_tokens=4000) == (0.039,)
    assert writes("gpt-6.2-sol", ttl_48h_tokens=6000) == (0.033, "unpriced_charge")
    assert writes("gpt-5.6-sol", ttl_12h_tokens=6000) == (0.0875, "unpriced_charge")


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.usage.orchestration_tokens": 500},
        {"acme.usage.orchestration_tokens": 500},
        {"llm.token_count.prompt_details.compressed": 500},
        replied(completion({"num_sources_used": 3})),
        langfuse(usage_details={"input": 10_000, "output": 1_000, "gpu_seconds": 4}),
    ],
)
def test_a_count_that_was_not_read_is_a_doubt_unless_the_cost_is_stated(attributes):
    assert priced(call("gpt-5", attributes)) == (0.0225, "unread_usage")
    assert priced(call("gpt-5"), call("gpt-5", attributes, number=2, parent=1)) == (0.0225, "unread_usage")
    assert priced(call("gpt-5", attributes | {"decimal.cost_usd": 0.5})) == (0.5,)


@pytest.mark.parametrize(
    ("scope", "attributes"),
    [
        ("langfuse-sdk", langfuse(cost_details={"total": 0.0015, "input": 0.001})),
        ("langfuse-sdk", langfuse(cost_details={"input": 0.001, "output": 0.0005})),
        ("openrouter", {"gen_ai.usage.total_cost": 0.0015}),
        ("app", {"gen_ai.usage.cost": 0.0015}),
        ("app", {"llm.cost.total": 0.0015}),
        ("litellm", {"gen_ai.cost.total_cost": 0.0015, "metadata.user_api_key_hash": "ab12"}),
        ("litellm", {"litellm.cost.total": 0.0015, "litellm.cost.discount_amount": 0.01}),
        ("pydantic-ai", {"operation.cost": 0.0015, "gen_ai.provider.name": "openrouter"}),
        ("app", replied(completion({"cost": 0.0015, "cost_details": {"upstream_inference_cost": 0.0015}}))),
        (
            "app",
            replied(
                completion(
                    {"cost": 0.0001, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.0014}}
                )
            ),
        ),
        ("app", replied(completion({"cost": {"total_cost": 0.0015}}))),
        ("app", replied(completion({"cost_in_usd_ticks": 15_000_000}))),
        ("app", replied(langchain_result(None, token_usage=TOKENS | {"cost": 0.0015}))),
        (
            "langsmith",
            {
                "langsmith.metadata.usage_metadata": json.dumps(
                    TOKENS | {"input_cost": 0.001, "output_cost": 0.0005}
                )
            },
        ),
        (
            "ai",
            {
                "ai.operationId": "ai.streamText.doStream",
                "ai.response.providerMetadata": '{"gateway": {"cost": "0.0015"}}',
            },
        ),
    ],
)
def test_a_stated_cost_is_the_cost(scope, attributes):
    assert priced(call("gpt-4o", attributes), scope=scope) == (0.0015,)
    assert priced(call("house-7b", attributes, None), scope=scope) == (0.0015,)


@pytest.mark.parametrize(
    ("scope", "name"),
    [
        ("openlit.instrumentation.openai", "gen_ai.usage.cost"),
        ("openinference.instrumentation.litellm", "llm.cost.total"),
        ("pydantic-ai", "operation.cost"),
        ("litellm", "gen_ai.cost.total_cost"),
    ],
)
def test_an_instrumentors_estimate_stands_only_where_the_tables_cannot(scope, name):
    assert priced(call("gpt-4o", {name: 0.04}), scope=scope) == (0.035,)
    assert priced(call("house-7b", {name: 0.04}), scope=scope) == (0.04,)
    assert priced(call("house-7b", {name: 0}), scope=scope) == (None, "no_price")


def test_a_cost_of_nothing_stands_only_where_it_is_meant():
    free = langfuse(cost_details={"total": 0})
    assert priced(call("gpt-4o", free)) == (0,)
    assert priced(call("gpt-4o", free, error="Cut off")) == (0.035,)
    assert priced(call("gpt-4o", replied(completion({"cost": 0, "is_byok": True})))) == (0.035,)


def test_a_reply_from_langchains_cache_leaves_the_first_calls_cost_alone():
    counts = {"input_tokens": 10_000, "output_tokens": 1_000}
    first, again = (
        replied(langchain_result(counts | mark, id="gen-1", token_usage=TOKENS | {"cost": 0.03}))
        for mark in ({}, {"total_cost": 0})
    )
    calls = (
        call("gpt-4o", first, number=2, parent=1),
        call("gpt-4o", again, number=3, parent=1, at=(2000, 2001)),
    )
    assert priced(trace.agent(1), *calls) == (0.03,)


def test_a_cost_stated_around_several_calls_counts_once():
    inner = [call("gpt-4o", {}, (100 * n, 10), n, 1, (100 * n, 100 * n + 50)) for n in (2, 3)]
    assert priced(call("gpt-4o", langfuse(cost_details={"total": 0.5}), None), *inner) == (0.5,)


@pytest.mark.parametrize("provider", ["aws.bedrock", "anthropic"])
@pytest.mark.parametrize(
    ("profile", "cost"),
    [("global.", 0.045), ("arn:aws:bedrock:eu-west-1:1:inference-profile/global.", 0.045), ("eu.", 0.0495)],
)
def test_bedrocks_profile_sets_the_price(provider, profile, cost):
    names = {"gen_ai.provider.name": provider, "gen_ai.response.model": "claude-sonnet-4-5-20250929"}
    assert priced(call(f"{profile}anthropic.claude-sonnet-4-5-20250929-v1:0", names)) == (cost,)


@pytest.mark.parametrize(
    ("model", "rates", "attributes", "tokens"),
    [
        ("gpt-4o", ("2", "8"), {"gen_ai.usage.cache_read.input_tokens": 9000}, 10_000),
        ("gpt-5", ("1", "8"), {"openai.response.service_tier": "flex"}, 10_000),
        ("gpt-5.6-sol", ("4", "24"), {"gen_ai.usage.cache_write.input_tokens": 9000}, 300_000),
        (OPUS, ("4", "20"), {"gen_ai.usage.cache_creation.ephemeral_1h_input_tokens": 9000}, 10_000),
    ],
)
def test_a_discount_in_the_prices_file_reaches_every_rate_that_it_leaves_out(
    model, rates, attributes, tokens
):
    prices = PriceBook({model: {"input": Decimal(rates[0]), "output": Decimal(rates[1]), "cache_read": None}})
    span = call(model, attributes, (tokens, 1000))
    assert priced(span, prices=prices) == (pytest.approx(0.8 * priced(span)[0]),)


def test_odd_values_under_these_names_never_fail_the_mapping(caplog):
    chance = random.Random(7)
    keys = [
        "usage",
        "cost",
        "total",
        "input",
        "input_tokens",
        "input_flex",
        "cached_tokens",
        "speed",
        "service_tier",
    ]
    keys += [
        "gateway",
        "custom_id",
        "response",
        "tool_usage",
        "cost_details",
        "type",
        "ttl_12h_tokens",
        "config",
    ]
    names = [
        "output.value",
        "llm.invocation_parameters",
        "acme.usage",
        "gen_ai.usage.raw",
        "gen_ai.request.speed",
    ]
    names += ["langfuse.observation.usage_details", "langfuse.observation.cost_details", "service_tier"]

    def odd(depth=0):
        if depth < 3 and chance.random() < 0.6 - 0.15 * depth:
            fields = {chance.choice(keys): odd(depth + 1) for _ in range(3)}
            return fields if chance.random() < 0.8 else [fields, None]
        return chance.choice([None, -1, 0, 7, 2**70, 1e300, 0.5, "", "fast", "7", True, []])

    for _ in range(1000):
        attributes = (
            {name: json.dumps(odd()) for name in chance.sample(names, 3)} | replied(odd()) | langfuse()
        )
        assert (fold_one(traces(call("gpt-6.2-sol", attributes)))["cost_usd"] or 0) >= 0, attributes
    assert caplog.text == ""


def test_no_recorded_emitter_has_a_count_or_a_tier_that_goes_unread():
    runs = [run for case in EVERY_CASE for run in fold_requests(case.requests).values()]
    found = {doubt for run in runs for doubt in run["doubts"]}
    assert found & {"no_price", "unread_usage", "unpriced_tier", "unpriced_charge"} == {"no_price"}


def test_a_client_that_runs_the_tools_itself_and_reports_only_its_last_call_is_doubted():
    hidden, whole = (fold_one(*case(f"otel-google-genai{form}--tool-loop").requests) for form in ("-afc", ""))
    assert (hidden["doubts"], hidden["cost_partial"], whole["doubts"]) == (["no_tokens"], True, [])


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"context_cache_hit_tokens": 8000}, (0.025,)),
        ({"audio_duration_seconds": 300}, (0.035, "unread_usage")),
        ({"output_images": 3}, (0.035, "unread_usage")),
        ({"search_units": 3}, (0.035, "unread_usage")),
        ({"input_cost": 0.001, "output_cost": 0.0005}, (0.0015,)),
        ({"cost": 0.0015}, (0.0015,)),
    ],
)
def test_what_an_applications_own_tracer_says_of_usage(usage, expected):
    attributes = {f"gen_ai.usage.{name}": value for name, value in usage.items()}
    assert priced(call("gpt-4o", attributes), scope="acme.instrumentation") == expected
