"""A rule: which spans it is for, and what it says of them."""

from collections.abc import Iterable
from typing import NamedTuple

from spanfold.mapping.reading import Reading
from spanfold.mapping.rules import fields
from spanfold.mapping.rules.patterns import Pattern
from spanfold.mapping.rules.values import Value
from spanfold.mapping.source import Source


class Match(NamedTuple):
    """Every condition that is given must hold. A list of alternatives holds if any one does."""

    service: Pattern | None = None
    scope: Pattern | None = None
    span: Pattern | None = None
    has: tuple[str, ...] = ()
    attributes: tuple[tuple[str, Pattern], ...] = ()
    kind: tuple[str, ...] = ()
    root: bool | None = None

    def may_hold(self, service: str, scope: str, span: str | None) -> bool:
        """These three repeat from span to span, so the answer can be remembered. None is any span."""
        pairs = ((self.service, service), (self.scope, scope), (self.span, span))
        return all(pattern is None or text is None or pattern.matches(text) for pattern, text in pairs)

    def holds(self, source: Source, reading: Reading) -> bool:
        """Call only where `may_hold`."""
        own, resource = source.attributes, source.origin.resource
        return (
            (not self.has or any(name in own or name in resource for name in self.has))
            and all(pattern.matches(own.get(name, resource.get(name))) for name, pattern in self.attributes)
            and (not self.kind or fields.kind_of(reading) in self.kind)
            and self.root in (None, source.is_root)
        )


class Rule(NamedTuple):
    matches: tuple[Match, ...]
    """Its file's and its own."""
    kind: str | None
    values: dict[str, tuple[Value, ...]]
    """For each field, the places to look in. The first that has a value gives it."""
    clear: tuple[str, ...]
    is_a_fallback: bool
    """It sets only the fields that are still empty."""


def apply_rules(rules: Iterable[Rule], source: Source, reading: Reading) -> fields.Stated:
    """A later rule overrides an earlier one."""
    stated: fields.Stated = {}
    for rule in rules:
        if not all(match.holds(source, reading) for match in rule.matches):
            continue
        found = {}
        for field, places in rule.values.items():
            if not (rule.is_a_fallback and fields.as_read(field, reading)):
                values = (place.of(source, reading) for place in places)
                found[field] = next((value for value in values if value not in (None, "")), None)
        if rule.kind:
            fields.set_kind(rule.kind, reading)
            stated["kind"] = rule.kind
        for field in rule.clear:
            fields.clear(field, reading)
        stated |= {"clear": (*stated.get("clear", ()), *rule.clear)} if rule.clear else {}
        for field, value in found.items():
            if value is not None:
                fields.put(field, value, reading)
                stated[field] = value
    return stated
