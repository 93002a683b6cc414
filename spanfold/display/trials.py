"""A mapping's trial, as the command and the page both show it."""

from collections.abc import Callable, Mapping
from typing import Any

from spanfold.display.units import count, dollars

_TOTALS: dict[str, tuple[str, Callable[[Any], str | None]]] = {
    "Runs": ("run_count", count),
    "Failed runs": ("error_count", count),
    "Model calls": ("llm_call_count", count),
    "Tool steps": ("tool_step_count", count),
    "Input tokens": ("input_tokens", count),
    "Output tokens": ("output_tokens", count),
    "Cost": ("cost_usd", dollars),
}


def totals_side_by_side(*sides: Mapping[str, Any]) -> list[tuple[str | None, ...]]:
    doubts = sorted({doubt for side in sides for doubt in side["doubts"]})
    return [
        *((label, *(shown(side[key]) for side in sides)) for label, (key, shown) in _TOTALS.items()),
        *(
            (f"Runs with {doubt}", *(count(side["doubts"].get(doubt, 0)) for side in sides))
            for doubt in doubts
        ),
    ]
