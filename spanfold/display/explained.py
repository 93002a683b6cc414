"""The amounts of an explanation, as people read them."""

from spanfold.display.units import dollars, duration, percent
from spanfold.model.explanation import Explained


def amount_in_words(measure: Explained, amount: float | None) -> str:
    if amount is None:
        return "none"
    if measure == "cost":
        return str(dollars(amount))
    return str(duration(amount)) if measure == "latency" else percent(amount)
