"""Reads a file of rules. A mistake is named by its line."""

import re
import tomllib
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, NoReturn

from spanfold.errors import InvalidError
from spanfold.mapping.rules.fields import FIELDS, KINDS, METADATA, READABLE
from spanfold.mapping.rules.patterns import Pattern, as_text
from spanfold.mapping.rules.rule import Match, Rule
from spanfold.mapping.rules.values import Value

MAX_CHARS, _MAX_RULES, _MAX_TEXT_CHARS, _MAX_ALTERNATIVES = 50_000, 100, 300, 30
_ORIGINS = ("value", "attribute", "event", "span_name", "field")
_RULE_HEADER = re.compile(r"""\s*\[\[\s*["']?rule["']?\s*\]\]""")


class RuleFile(NamedTuple):
    name: str | None
    match: Match
    rules: list[Rule]
    others: dict[str, Any]
    """The keys that the caller has allowed beside the rules."""


class _MistakeError(Exception):
    """It has the keys that lead to the mistake, and the words for it."""

    def __init__(self, keys: tuple[str, ...], words: str) -> None:
        self.keys, self.words = keys, words


def read_rule_file(text: str, other_keys: Collection[str] = ()) -> RuleFile:
    if len(text) > MAX_CHARS:
        raise InvalidError(f"a mapping has at most {MAX_CHARS:,} characters", "body", "text")
    number = None
    try:
        top = tomllib.loads(text := text.removeprefix("\ufeff"))
        _refuse_others(top, ("name", "match", "rule", *other_keys), ())
        match, listed = _match(top.get("match", {})), top.get("rule", [])
        if not isinstance(listed, list) or len(listed) > _MAX_RULES:
            _refuse(("rule",), f"each rule begins with [[rule]], and a mapping has at most {_MAX_RULES}")
        name, rules = _text(top["name"], ("name",)) if "name" in top else None, []
        for number, table in enumerate(listed):  # noqa: B007
            rules.append(_rule(_table(table, ("rule",)), match))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        words, _, place = str(error).partition(" (at ")
        line = found[1] if (found := re.match(r"line (\d+)", place)) else len(text.splitlines())
        raise InvalidError(f"line {line}: this is not valid TOML: {words}", "body", "text") from None
    except _MistakeError as mistake:
        line = _line_of(text, number, mistake.keys)
        raise InvalidError(f"line {line}: {mistake.words}", "body", "text") from None
    return RuleFile(name, match, rules, {key: top[key] for key in other_keys if key in top})


def _rule(table: dict[str, Any], files_match: Match) -> Rule:
    _refuse_others(table, ("match", "kind", "clear", "fallback", "metadata", *FIELDS), ())
    if table.keys() <= {"match", "fallback"}:
        _refuse((), "this rule sets nothing: give it a kind or a field")
    given = {field: table[field] for field in FIELDS if field in table}
    values = {field: _values(value, (field,)) for field, value in given.items()}
    for key, value in _table(table.get("metadata", {}), ("metadata",)).items():
        if "=" in key or not 0 < len(key) <= 100:
            _refuse(("metadata", key), "a key of metadata has up to 100 characters, and no `=`")
        values[METADATA + key] = _values(value, ("metadata", key))
    return Rule(
        (files_match, _match(table.get("match", {}))),
        _choice(table["kind"], KINDS, ("kind",)) if "kind" in table else None,
        values,
        tuple(
            _choice(each, (*READABLE, "tokens"), ("clear",))
            for each in _list(table.get("clear", []), ("clear",))
        ),
        _flag(table.get("fallback", False), ("fallback",)),
    )


def _match(given: Any) -> Match:
    table = _table(given, ("match",))
    _refuse_others(table, Match._fields, ("match",))
    service, scope, span = (
        _pattern(table[key], ("match", key)) if key in table else None for key in ("service", "scope", "span")
    )
    has, kinds = (_list(table.get(key, []), ("match", key)) for key in ("has", "kind"))
    attributes = _flattened(_table(table.get("attributes", {}), ("match", "attributes")))
    return Match(
        service,
        scope,
        span,
        tuple(_text(each, ("match", "has")) for each in has),
        tuple((name, _pattern(value, ("match", "attributes"))) for name, value in attributes),
        tuple(_choice(each, (*KINDS, "other"), ("match", "kind")) for each in kinds),
        _flag(table["root"], ("match", "root")) if "root" in table else None,
    )


def _values(given: Any, keys: tuple[str, ...]) -> tuple[Value, ...]:
    return tuple(_value(each, keys) for each in _list(given, keys))


def _value(given: Any, keys: tuple[str, ...]) -> Value:
    """Text names an attribute. A number or a flag is a constant."""
    if isinstance(given, int | float):
        return Value(given)
    if not isinstance(given, dict):
        return Value(attribute=_text(given, keys))
    _refuse_others(given, Value._fields, keys)
    origins = [key for key in _ORIGINS if key in given]
    if len(origins) != 1 and origins != ["attribute", "event"]:
        _refuse(keys, f"{keys[-1]} takes one of {', '.join(_ORIGINS)}, or an event and its attribute")
    constant = given.get("value")
    if "value" in given and not all(isinstance(each, str | int | float) for each in _list(constant, keys)):
        _refuse(keys, "a value is text, a number, a flag or a list of those")
    event, span_name, pattern = (
        _pattern(given[key], (*keys, key)) if key in given else None
        for key in ("event", "span_name", "pattern")
    )
    path = _text(given["path"], (*keys, "path")).removeprefix("$") if "path" in given else ""
    return Value(
        constant,
        _text(given["attribute"], (*keys, "attribute")) if "attribute" in given else None,
        event,
        span_name,
        _choice(given["field"], READABLE, (*keys, "field")) if "field" in given else None,
        tuple(re.findall(r"[^.\[\]]+", path)),
        pattern,
    )


def _pattern(given: Any, keys: tuple[str, ...]) -> Pattern:
    texts = [_text(as_text(each), keys, may_be_empty=True) for each in _list(given, keys)]
    if not texts or any(text.count("{}") > 1 for text in texts):
        _refuse(keys, "a pattern is text in which * stands for anything, and one {} for the part to take")
    return Pattern(texts)


def _flattened(table: dict[str, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    """TOML makes tables of a name with dots that is not in quotes."""
    for key, value in table.items():
        yield from _flattened(value, f"{start}{key}.") if isinstance(value, dict) else [(start + key, value)]


def _list(given: Any, keys: tuple[str, ...]) -> list[Any]:
    if isinstance(given, list) and len(given) > _MAX_ALTERNATIVES:
        _refuse(keys, f"a list has at most {_MAX_ALTERNATIVES} items")
    return given if isinstance(given, list) else [given]


def _table(given: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    return (
        given
        if isinstance(given, dict)
        else _refuse(keys, f'{keys[-1]} must be a table, as in {{ key = "…" }}')
    )


def _text(given: Any, keys: tuple[str, ...], may_be_empty: bool = False) -> str:
    if not isinstance(given, str) or len(given) > _MAX_TEXT_CHARS or not (given or may_be_empty):
        _refuse(keys, f"{keys[-1]} must be text in quotes, of 1 to {_MAX_TEXT_CHARS} characters")
    return given


def _flag(given: Any, keys: tuple[str, ...]) -> bool:
    return given if isinstance(given, bool) else _refuse(keys, f"{keys[-1]} must be true or false")


def _choice(given: Any, choices: Collection[str], keys: tuple[str, ...]) -> str:
    if not isinstance(given, str) or given not in choices:
        _refuse(keys, f"{keys[-1]} must be one of {', '.join(choices)}, and not {str(given)[:100]!r}")
    return given


def _refuse_others(table: dict[str, Any], known: Collection[str], keys: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            close = (
                [f"match.{key}"] if key in Match._fields else get_close_matches(key[:100].lower(), known, 1)
            )
            advice = f"Did you mean {close[0]}?" if close else f"The keys here are {', '.join(known)}."
            _refuse((*keys, key), f"there is no key {key[:100]!r}. {advice}")


def _refuse(keys: tuple[str, ...], words: str) -> NoReturn:
    raise _MistakeError(keys, words)


def _line_of(text: str, rule: int | None, keys: tuple[str, ...]) -> int:
    """`tomllib` keeps no positions, so this looks for each key in turn, from the start of its rule."""
    lines = text.split("\n")
    headers = [place for place, line in enumerate(lines) if _RULE_HEADER.match(line)]
    place, end = (
        (headers[rule], [*headers, len(lines)][rule + 1]) if rule is not None and headers else (0, len(lines))
    )
    for key in keys:
        is_there = re.compile(
            rf"""(?:^[^#"']*?[\s.\[{{,]|[{{,]\s*|^)["']?{re.escape(key)}["']?\s*[.=\]]"""
        ).search
        place = next((at for at in range(place, end) if is_there(lines[at][:1000])), place)
    return place + 1
