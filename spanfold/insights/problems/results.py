"""A tool's result that is an error, or nothing, though its step did not fail."""

import re
from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.inference.meanings import plainly
from spanfold.mapping.scalars import as_count, first_of

_MAX_CHARS = 20_000
_ERROR_STARTS = (
    r"(?:tool[ _]?(?:use_|call )?)?(?:error|fatal|exception|failure|failed)\s*(?:[:!>\]]|\d{3}|- |$)",
    r"(?-i:[\w.]*[a-z](?:Error|Exception))(?:[:(]|$)",
    r"traceback \(most recent|an? (?:\w+ )?error (?:has )?occurred|(?:failed|unable) to \w",
    r"error (?:executing|calling|invoking|running|fetching|while|code|in|from)\b",
    r"http[/ ]?(?:\d\.?\d? )?[45]\d\d\b",
    r"[45]\d\d (?:internal|service|bad |not found|unauth|forbid|too many|gateway)",
    r"internal server error|service unavailable|permission denied|rate limit exceeded|request timed out",
)
_SAYS_ERROR = re.compile(rf"\W{{0,3}}(?:{'|'.join(_ERROR_STARTS)})", re.IGNORECASE).match
_SAYS_NOTHING = re.compile(
    r"[\s\[\](){}\"']*(?:null|none|nil|undefined|empty|nothing found|not found"
    r"|(?:no|0) (?:\w+ )?(?:results?|matches|records|rows|data|hits|documents|items|entries)"
    r"(?: (?:were |was )?(?:found|returned|available))?(?: for .{0,100})?"
    r"|no (?!err|warn|prob|issue)\w+ found|)[.)\"']*",
    re.IGNORECASE,
).fullmatch
_NO_ERROR = ("", "none", "null", "ok", "0", "false")
_FINDINGS = (
    "results",
    "result",
    "items",
    "data",
    "hits",
    "matches",
    "records",
    "rows",
    "documents",
    "entries",
)
# A tool that acts, or that only lets the model think, has nothing to return.
_ACTS = re.compile(
    r"(?:^|[\W_])(?:think|log|note|notify|send|post|set|save|store|write|edit|update|delete|remove|add|create|close"
    r"|cancel|clear|reset|mark|wait|sleep|click|type|emit|publish|transfer|handoff|exit|finish|done|submit"
    r"|bash|shell|exec|command|run|mkdir|move|copy|rename|put|insert|upload|install|book)(?:$|[\W_])"
).search
_LOOKS_UP = re.compile(r"(?:^|[\W_])(?:get|list|search|find|fetch|read|lookup|query|check)(?:$|[\W_])").search


def is_an_error(result: str) -> bool:
    fields = decode_json(text := result[:_MAX_CHARS])
    fields = decode_repr(text) if text.startswith(("{'", "[{'")) else fields
    fields = fields[0] if isinstance(fields, list) and len(fields) == 1 else fields
    if not isinstance(fields, dict):
        return bool(_SAYS_ERROR(result[:200]))
    error = first_of(fields, "error", "errors", "error_message", "errorMessage", "exception", "err")
    status = str(first_of(fields, "status", "state")).lower()
    code = as_count(first_of(fields, "status_code", "statusCode", "http_status", "status")) or 0
    # A record such as a payment may itself have failed, and then has fields of its own.
    is_bare = fields.keys() <= {"status", "state", "message", "reason", "detail", "code"}
    return (
        _tells_of_one(error)
        or first_of(fields, "success", "ok") is False
        or first_of(fields, "isError", "is_error") is True
        or status == "error"
        or (status in ("failed", "failure") and is_bare and len(fields) > 1)
        or 400 <= code < 600
        or (
            len(fields) == 1
            and any(isinstance(each, str) and _SAYS_ERROR(each[:200]) for each in fields.values())
        )
    )


def _tells_of_one(error: Any) -> bool:
    """A fraction is a margin of error, and some APIs send an error of code 0 with every answer."""
    if isinstance(error, float) or (isinstance(error, dict) and error.get("code") in (0, 200)):
        return False
    return bool(error) and str(error).lower() not in _NO_ERROR


def acts(tool_name: str) -> bool:
    """Whether its name says that it does something, and does not look something up."""
    name = plainly(tool_name[:100])
    return bool(_ACTS(name)) and not _LOOKS_UP(name)


def is_nothing(tool_name: str, result: str) -> bool:
    return len(result) < 1000 and not acts(tool_name) and _is_empty(decode_json(result))


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_SAYS_NOTHING(value.strip()))
    if isinstance(value, dict):
        found = [value[key] for key in _FINDINGS if key in value]
        told = [each for key, each in value.items() if key not in ("error", "errors", "warnings")]
        return all(map(_is_empty, found or told)) and bool(told or not value)
    return value is None or value == []
