"""The amounts of an explanation, as people read them."""

from spanfold.display.units import dollars, duration, percent
from spanfold.model.explanation import Explained
from spanfold.model.groupings import SCORE


def amount_in_words(measure: Explained, amount: float | None) -> str:
    if amount is None:
        return "none"
    if measure.startswith(SCORE):
        return f"{amount:.3g}"
    if measure == "cost":
        return str(dollars(amount))
    return str(duration(amount)) if measure == "latency" else percent(amount)
