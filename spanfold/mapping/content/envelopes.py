"""What tracing decorators put around a function's arguments and its result."""

from typing import Any


def arguments(call: Any) -> Any:
    """Without the envelope, where it says nothing."""
    if not isinstance(call, dict) or not call or not call.keys() <= {"args", "kwargs"}:
        return call
    positional, named = call.get("args", []), call.get("kwargs", {})
    if not isinstance(positional, list) or not isinstance(named, dict):
        return call
    if not positional:
        return named
    return positional[0] if len(positional) == 1 and not named else call


def only(key: str, value: Any) -> Any:
    """What an object holds under `key`, if it holds nothing else."""
    return value[key] if isinstance(value, dict) and value.keys() == {key} else value
