"""A posted span or call without its content: all that validation and the other steps of its run look at."""

from typing import Any

from spanfold.model.posted import PostedCall, PostedSpan

_KEPT = {*PostedSpan.model_fields, *PostedCall.model_fields, "duration_ms"}
_CONTENT = {"input_preview", "output_preview", "rendered_input", "output"}


def step_outline(step: Any) -> Any:
    """What has a wrong type stays, so that validation finds it."""
    if not isinstance(step, dict):
        return step
    kept = {key: None if key in _CONTENT else value for key, value in step.items() if key in _KEPT}
    if (attributes := kept.get("attributes")) and isinstance(attributes, dict):
        kept["attributes"] = {"decimal.agent": attributes.get("decimal.agent")}
    if isinstance(tools := kept.get("tool_calls"), list):
        kept["tool_calls"] = [
            {"tool_name": tool.get("tool_name")} if isinstance(tool, dict) else tool for tool in tools
        ]
    return kept
