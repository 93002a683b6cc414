"""A workspace's mappings, ready to be applied."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from spanfold.mapping.rules.files import read_rule_file
from spanfold.mapping.rules.rule import Rule
from spanfold.mapping.source import Source


class RuleSet:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules
        self._chosen = lru_cache(maxsize=2048)(self._choose)

    def rules_for(self, source: Source) -> Sequence[Rule]:
        if not self._rules:
            return ()
        service = source.origin.resource.get("service.name")
        names = service if type(service) is str else "", source.origin.scope, source.name
        return (self._chosen if sum(map(len, names)) < 1000 else self._choose)(*names)

    def _choose(self, service: str, scope: str, span: str) -> list[Rule]:
        return [
            rule for rule in self._rules if all(each.may_hold(service, scope, span) for each in rule.matches)
        ]


class Mappings(RuleSet):
    """They go to another process as their texts, which that process reads once."""

    def __init__(self, texts: tuple[str, ...]) -> None:
        super().__init__([rule for text in texts for rule in read_rule_file(text).rules])
        self._texts = texts

    def __reduce__(self) -> tuple[Any, ...]:
        return mappings_from, (self._texts,)


@lru_cache(maxsize=256)
def mappings_from(texts: tuple[str, ...]) -> Mappings:
    return Mappings(texts)


MappingsOf = Callable[[str], Mappings]
"""Gives a workspace's mappings."""
NO_MAPPINGS = mappings_from(())
