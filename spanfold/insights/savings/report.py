"""The savings of a sample, in dollars for all the runs that it was drawn from."""

from collections import Counter
from collections.abc import Iterator, Mapping
from math import fsum

from more_itertools import map_reduce, unique_everseen

from spanfold.display.units import counted
from spanfold.insights.savings.bills import Bill, Claim
from spanfold.insights.savings.caches import rules_for
from spanfold.insights.savings.caching import Caching
from spanfold.insights.savings.excess import (
    KEPT_TOKENS,
    OTHER_ANSWER,
    oversized_results,
    repeated_calls,
    unused_tools,
)
from spanfold.insights.story import Story
from spanfold.insights.text_diff import marked
from spanfold.model.insights import Saving
from spanfold.storage.runs.sampling import AgentTotals

# A smaller part of an agent's cost is not worth a change.
_LEAST_SHARE = 0.02
_EXAMPLES, _MAX_SAVINGS, _MAX_NAMES, _FIRST_PIECES = 3, 50, 12, 6
_PLACES = {"tools": "the definitions of the tools change", "system": "the system prompt changes"}
_GAPS = {
    "counts": "have no token counts or no price, so their savings are unknown",
    "content": "have no recorded messages, so their savings are unknown",
    "cache": "have a long prompt and no count of cached tokens, so what a cache would save is unknown",
    "rules": "went to a model whose rules for caching are not known",
}


def savings_in(stories: list[Story], totals: Mapping[str, AgentTotals]) -> tuple[list[Saving], list[str]]:
    """`totals` are of all the runs that match. It also gives what could not be checked."""
    gaps: Counter[str] = Counter()
    savings = []
    for name, own in map_reduce(stories, lambda story: story.run.agent_name).items():
        own.sort(key=lambda story: story.run.started_at)
        spent = fsum(story.run.cost_usd or 0 for story in own)
        whole = totals.get(name, AgentTotals(len(own), spent, []))
        is_sampled = whole.run_count > len(own)
        for agent, bills in map_reduce(_bills(own, gaps), lambda bill: bill.call.agent_name).items():
            least = _LEAST_SHARE * sum(bill.call.picodollars or 0 for bill in bills)
            claims = _claims(bills, whole.tool_names, gaps)
            for alike in map_reduce(claims, lambda claim: (claim.kind, claim.subject)).values():
                if spent and (saved := fsum(claim.picodollars for claim in alike)) > least:
                    usd = saved / 10**12 * (whole.cost_usd / spent if is_sampled else 1)
                    savings.append(_saving(agent, alike, bills, usd, is_sampled))
    unknown = [
        f"Of the sampled model calls, {gaps[gap]:,} {words}." for gap, words in _GAPS.items() if gaps[gap]
    ]
    return sorted(savings, key=lambda saving: -saving.usd)[:_MAX_SAVINGS], unknown


def _bills(stories: list[Story], gaps: Counter[str]) -> Iterator[Bill]:
    for story in stories:
        bills = []
        for call in (call for call in story.calls if not call.has_failed):
            if call.usage and call.usage.input and call.rates:
                bills.append(Bill(story, call, call.usage, call.rates))
                gaps["content"] += not (call.prompt or call.is_skipped)
            else:
                gaps["counts"] += 1
        following: dict[str, Bill] = {}
        for bill in reversed(bills):
            later = following.get(bill.call.agent_name)
            if bill.call.is_skipped and later and bill.tokens <= later.tokens:
                bill.like = later if later.call.prompt else later.like
            following[bill.call.agent_name] = bill
        yield from bills


def _claims(bills: list[Bill], used: list[str], gaps: Counter[str]) -> Iterator[Claim]:
    """What need not be sent is claimed first, since a cache can only make the rest cheaper."""
    yield from (repeats := [*repeated_calls(bills)])
    repeated = {claim.bill for claim in repeats}
    bills = [bill for bill in bills if bill not in repeated]
    yield from unused_tools(bills, used)
    yield from oversized_results(bills)
    for model, own in map_reduce(bills, lambda bill: bill.call.model_name).items():
        if own[0].rates.cache_read >= own[0].rates.input:
            continue
        if not (rules := rules_for(model)):
            gaps["rules"] += len(own)
        elif any(bill.call.counts_the_cache for bill in own):
            yield from Caching(own, rules).claims()
        else:
            gaps["cache"] += sum(bill.tokens >= rules.least_tokens for bill in own)


def _saving(agent: str, claims: list[Claim], bills: list[Bill], usd: float, is_sampled: bool) -> Saving:
    told = sorted(
        (claim for claim in claims if claim.note), key=lambda claim: (claim.is_estimate, -claim.picodollars)
    )
    by_run = [*unique_everseen(told, lambda claim: claim.bill.story)]
    lead = told[0]
    summary, advice = _in_words(
        lead, f"{counted(len({claim.bill for claim in told}), 'calls')} of {agent}", bills
    )
    differs = lead.kind == "broken_prefix" and lead.parts
    return Saving(
        kind=lead.kind,
        usd=round(usd, 9),
        is_estimate=is_sampled or any(claim.is_estimate for claim in told),
        agent_name=agent,
        summary=summary,
        advice=advice,
        difference=marked(differs[0].text, differs[1].text, 80)[:_FIRST_PIECES] if differs else [],
        run_count=len(by_run),
        examples=[claim.bill.story.example(claim.bill.call, claim.note) for claim in by_run[:_EXAMPLES]],
        trace_ids=[claim.bill.story.run.id for claim in by_run],
    )


def _in_words(lead: Claim, calls: str, bills: list[Bill]) -> tuple[str, str]:
    model, subject = lead.bill.call.model_name, lead.subject
    rules = rules_for(model)
    match lead.kind:
        case "repeated_call" if subject == OTHER_ANSWER:
            return (
                f"{calls} repeated a request of the same run, and got another answer.",
                "Use the first answer again, unless you want several to choose from.",
            )
        case "repeated_call":
            return f"{calls} repeated a request of the same run.", "Use the first answer again."
        case "unused_tools":
            names = subject.split(", ")
            listed = ", ".join(f"`{name}`" for name in names[:_MAX_NAMES]) + ", …" * (len(names) > _MAX_NAMES)
            return (
                f"{calls} offered {counted(len(names), 'tools')} that no run has used.",
                f"Stop sending {listed}.",
            )
        case "oversized_result":
            tool = f"`{subject}`" if subject else "a tool"
            advice = f"Have {tool} return only what the model needs. This figure is for {KEPT_TOKENS} tokens."
            return f"{calls} carried a large result of {tool}.", advice
    assert rules, "only a model with rules has claims on its cache"
    if lead.kind == "cache_expired":
        return f"{calls} came after the cache of {model} had expired.", rules.to_keep_longer
    if lead.kind == "cache_not_used":
        return (
            f"{calls} repeated the start of an earlier prompt without the cache of {model}.",
            rules.to_switch_on,
        )
    advice = (
        "Send the same tools in the same order."
        if subject == "tools"
        else "Take out what changes, or move it to the end of the last message."
    )
    if not (rules.is_automatic or any(bill.cached for bill in bills)):
        advice += f" {rules.to_switch_on}"
    return (
        f"{calls} missed the cache, because {_PLACES.get(subject, 'an earlier message changes')}.",
        advice,
    )
