"""Cost, and the operator's prices file."""

from decimal import Decimal

import pytest
from genai_prices import Usage as LibraryUsage
from genai_prices.data import providers

from spanfold.config.prices import load_prices
from spanfold.errors import StartupError
from spanfold.fold.calls import cost_of
from spanfold.mapping.facts import CallFacts, Usage
from spanfold.mapping.prices.book import PriceBook
from spanfold.model.record import from_micros
from tests.support.folding import PRICES, fold_one, fold_requests, fold_spans
from tests.support.otlp import T0, Trace, traces
from tests.support.recordings import CASES, case

trace = Trace()


def call_of(model, provider="openai", number=1, parent=None, **extra):
    attributes = {"gen_ai.request.model": model, "gen_ai.provider.name": provider} | extra
    return trace.chat(number, parent, (1_000, 100), attributes)


@pytest.mark.parametrize("size", [1_000, 200_000, 200_001, 900_000])
def test_our_arithmetic_agrees_with_genai_prices_on_every_model(size):
    compared = 0
    for provider in providers:
        for model in provider.models:
            rates = PRICES.find(provider.id, None, (model.id, None), (None, None), T0).rates_at(size)
            if rates is None or provider.find_model(model.id.lower()) is not model:
                continue
            usage = LibraryUsage(
                input_tokens=size, cache_read_tokens=600, cache_write_tokens=100, output_tokens=70
            )
            theirs = model.calc_price(usage, provider, genai_request_timestamp=from_micros(T0 // 1000))
            ours = Decimal(cost_of(CallFacts(usage=Usage(size, 70, 600, 100), rates=rates))) / 10**12
            # A rate is rounded to a picodollar.
            assert abs(ours - theirs.total_price) <= Decimal(size + 70) / 10**12, (provider.id, model.id)
            compared += 1
    assert compared > 1000


def test_every_recorded_run_with_tokens_has_a_whole_cost():
    # With automatic function calling, the emitter sends only the last call's tokens.
    whole = (each for each in CASES if "-afc-" not in each.name)
    runs = [run for each in whole for run in fold_requests(each.requests).values() if run["input_tokens"]]
    assert len(runs) > 60
    for run in runs:
        assert run["cost_partial"] is False
        assert run["cost_usd"] == pytest.approx(
            sum(call["cost_usd"] or 0 for call in run["llm_calls"]), abs=1e-15
        )


@pytest.mark.parametrize(
    ("name", "attribute"),
    [
        ("pydantic-ai-anthropic--tool-loop", "operation.cost"),
        ("litellm--tool-loop", "gen_ai.cost.total_cost"),
    ],
)
def test_cost_agrees_with_what_the_emitter_worked_out(name, attribute):
    for run in fold_requests(case(name).requests).values():
        assert run["cost_usd"] == pytest.approx(
            sum(span["attributes"].get(attribute, 0) for span in run["spans"])
        )


def test_an_unknown_model_has_no_cost_and_makes_the_total_partial():
    run = fold_spans(trace.agent(9), call_of("gpt-4o", parent=9), call_of("house-7b", number=2, parent=9))
    assert [call["cost_usd"] for call in run["llm_calls"]] == [0.0035, None]
    assert (run["cost_usd"], run["cost_partial"]) == (0.0035, True)


@pytest.mark.parametrize(
    ("model", "provider", "cost"),
    [
        ("openai/gpt-4o", "litellm", 0.0035),
        ("models/gemini-2.5-flash", "gemini", 0.00055),
        ("gemini-2.5-flash", "openai", 0.00055),
        ("gpt-4o", "ollama", None),
    ],
)
def test_the_price_is_the_sellers(model, provider, cost):
    assert fold_spans(call_of(model, provider))["cost_usd"] == cost


def test_the_service_tier_and_the_date_change_the_price():
    flex = call_of("gpt-5", **{"openai.response.service_tier": "flex"})
    # The tables have a flex price for this model from October 2026 on.
    assert fold_spans(flex)["cost_usd"] == 0.00225
    flex.start_time_unix_nano += 60 * 86_400 * 10**9
    assert fold_spans(flex)["cost_usd"] == 0.001125


@pytest.mark.parametrize("saved_as", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_own_prices_win_and_an_exact_name_beats_a_pattern(tmp_path, saved_as):
    text = '["gpt-*"]\ninput = 9\noutput = 9\n\n["GPT-4o"]\ninput = 1\noutput = "2.5"\ncache_read = 0.1\n'
    (tmp_path / "prices.toml").write_text(text, **saved_as)
    prices = PriceBook(load_prices(tmp_path / "prices.toml"))
    cached = {"gen_ai.usage.cache_read.input_tokens": 500, "gen_ai.usage.cache_write.input_tokens": 100}
    assert fold_one(traces(call_of("gpt-4o", **cached)), prices=prices)["cost_usd"] == 0.0008
    assert fold_one(traces(call_of("gpt-4.1")), prices=prices)["cost_usd"] == 0.0099


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[m]\ninput = 0,5\n", "not valid TOML.*line 2"),
        (b"[m]\ninput = 1\n", "'m.output': Field required"),
        (b"[m]\ninput = -1\noutput = 1\n", "'m.input': Input should be greater than or equal to 0"),
        (b"[m]\ninput = 1\nouput = 1\n", "'m.ouput': the keys are input, output, cache_read, cache_write"),
        (b"[gpt-4.1]\ninput = 1\noutput = 1\n", "put a model name that has a dot in quotes"),
        ("[m]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_prices_file_is_explained(tmp_path, content, words):
    (tmp_path / "prices.toml").write_bytes(content)
    with pytest.raises(StartupError, match=words):
        load_prices(tmp_path / "prices.toml")
