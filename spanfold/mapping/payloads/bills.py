"""The cost that a gateway, a provider or the application has put in a usage object."""

from typing import Any

from spanfold.mapping.scalars import as_cost, as_dict, as_number, dig, first_of

_XAI_TICKS_A_DOLLAR = 10**10


def bill_in(usage: dict[str, Any]) -> float | None:
    """In dollars. A bill of 0 is none, since gateways send it for a call that is paid for elsewhere."""
    if ticks := as_number(usage.get("cost_in_usd_ticks")):
        return as_cost(ticks / _XAI_TICKS_A_DOLLAR)
    # Perplexity itemises its cost, and LangSmith takes an application's as a total or by side.
    stated = as_cost(dig(usage, "cost", "total_cost") or usage.get("total_cost"))
    if stated := stated or sum(as_cost(usage.get(key)) or 0 for key in ("input_cost", "output_cost")):
        return stated
    # Pydantic AI's usage, which has `details`, holds its own estimate under the same name.
    if (fee := as_cost(usage.get("cost"))) is None or "details" in usage:
        return None
    details = as_dict(first_of(usage, "cost_details", "costDetails"))
    upstream = as_cost(first_of(details, "upstream_inference_cost", "upstreamInferenceCost")) or 0
    # With the customer's own key, OpenRouter charges only a small fee, and the provider bills the rest.
    if usage.get("is_byok", upstream > 2 * fee):
        return fee + upstream if upstream else None
    return fee or None
