"""Python values that an emitter has sent as Python prints them. Nothing is evaluated."""

import ast
import re
from contextlib import nullcontext, suppress
from typing import Any

from pydantic_core import to_json

from spanfold.otlp.json_text import parse_json

_MAX_CHARS = 2_000_000
# The closing quote is optional, or text that lacks one would be gone through again from each quote in it.
_TEXT = r"""'(?:[^'\\]|\\[\s\S])*+'?|"(?:[^"\\]|\\[\s\S])*+"?"""
_START = re.compile(r"[\[{]|[A-Z]\w*\(|(?P<fields>[a-z_]\w*=)")
# Text is passed over. Angle brackets hold an enum's member, or an object with no repr of its own.
_NO_LITERAL = re.compile(
    rf"(?P<text>{_TEXT})|<[\w.]+: (?P<member>'\w*')>|<(?:[^<>\n]|<\w+>){{0,200}}>"
    r"|(?P<gap>(?<![,(\s]) (?=\w+=))"
)
_OPAQUE = re.compile(r"<[\w.<>]+ object (?:[\w.<>]+ )?at 0x[0-9a-f]+>")


def decode_repr(value: Any) -> Any:
    """A literal gives its value. `Reply(text='Hi')` gives its fields, as does pydantic's `text='Hi'`."""
    if type(value) is str and len(value) <= _MAX_CHARS and (start := _START.match(value)):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            text = _NO_LITERAL.sub(_as_literal, value)
            return _value_of(ast.parse(f"_({text})" if start["fields"] else text, mode="eval").body) or value
    return value


def is_opaque(value: Any) -> bool:
    """Whether it is such as `<Stream object at 0x7f24>`, which says nothing."""
    return type(value) is str and len(value) < 200 and _OPAQUE.fullmatch(value) is not None


def _as_literal(found: re.Match[str]) -> str:
    return found["text"] or found["member"] or (", " if found["gap"] else "None")


def _value_of(node: ast.expr, is_a_field: bool = False) -> Any:
    """What is no literal is null in a named object's field. Elsewhere it shows that this is plain text."""
    if isinstance(node, ast.Call):
        is_named = getattr(node.func, "id", None) != "_"
        return {keyword.arg: _value_of(keyword.value, is_named) for keyword in node.keywords if keyword.arg}
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_value_of(key, is_a_field)): _value_of(value, is_a_field) for key, value in pairs if key}
    if isinstance(node, ast.Tuple | ast.List):
        return [_value_of(item, is_a_field) for item in node.elts]
    with suppress(ValueError, TypeError) if is_a_field else nullcontext():
        # Through JSON, so that no set or bytes is left.
        return parse_json(to_json(ast.literal_eval(node), inf_nan_mode="null").decode())
    return None
