"""The list of the runs that a cause or a group is about."""

from typing import Any

from spanfold.model.filters import list_link
from spanfold.model.groupings import Grouping
from spanfold.runs.breakdowns import narrowed
from spanfold.storage.runs.tallies import Pair


def link_to(parameters: list[dict[str, Any]], grouping: Grouping, value: str, part: Pair) -> str:
    """Those on the later side, or on the earlier if it has none there."""
    own = parameters[part[1].size > 0]
    if value and grouping.field in ("model_name", "tool_name") and grouping.unit == "runs":
        return list_link(own | {grouping.field: [value]})
    for each in value.split(", ") if grouping.field == "tag" else [value]:
        own = narrowed(own, grouping, each)
    return list_link(own)
