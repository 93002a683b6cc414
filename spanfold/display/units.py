"""Amounts as people read them."""

from collections.abc import Callable, Mapping
from typing import Any

from spanfold.model.doubts import cost_is_uncertain


def duration(milliseconds: float | None) -> str | None:
    if milliseconds is None:
        return None
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 60_000:
        return f"{milliseconds / 1000:.3g} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def dollars(amount: float | None, partial: bool = False) -> str | None:
    """A partial cost is a lower bound."""
    if amount is None:
        return None
    digits = 2 if amount >= 1 or not amount else 4 if amount >= 0.01 else 6
    return f"{'≥' if partial else ''}${amount:,.{digits}f}"


def fields_of(shape: Any) -> Callable[[str], Any]:
    """Pages have the model's shapes, and the command line has them as JSON. A missing field is None."""
    return shape.get if isinstance(shape, Mapping) else lambda name: getattr(shape, name, None)


def cost(of: Any) -> str | None:
    """The cost of a run, a call or a total, or of the same as JSON, with its mark if it is not exact."""
    field = fields_of(of)
    if field("cost_uncertain") or cost_is_uncertain(field("doubts") or ()):
        return (amount := dollars(field("cost_usd"))) and f"≈{amount}"
    return dollars(field("cost_usd"), field("cost_partial"))


def percent(rate: float) -> str:
    return f"{rate:.1%}".replace(".0%", "%")


def count(number: int | None) -> str | None:
    return None if number is None else f"{number:,}"


def counted(number: int, plural: str) -> str:
    noun, bracket, rest = plural.partition(" (")
    return f"{number:,} {noun.removesuffix('s') if number == 1 else noun}{bracket}{rest}"


def sample_in_words(sampled: int, total: int) -> str:
    return f"a sample of {sampled:,} of {total:,} runs" if sampled < total else counted(total, "runs")


def signed_dollars(change: float) -> str:
    return f"{'-' if change < 0 else '+'}{dollars(abs(change))}"


def level(factor: str, value: float | None) -> str | None:
    """A factor of cost, such as the calls a run."""
    if value is None:
        return None
    return (
        percent(value)
        if factor == "cache_hits"
        else f"{value:,.2f}"
        if factor == "calls_per_run"
        else f"{value:,.0f}"
    )


def measure_in_words(name: str, value: float | None) -> str | None:
    """By what its name says that it is."""
    if value is None or name.startswith("score."):
        return None if value is None else f"{value:.3g}"
    if name.partition(".")[0].endswith("_rate"):
        return percent(value)
    return (
        duration(value) if name.endswith("_ms") else dollars(value) if "cost" in name else count(round(value))
    )
