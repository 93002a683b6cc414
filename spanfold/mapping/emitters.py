"""Loads the dialects, in the order in which they read a record. A later one has the last word."""

import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

from spanfold.mapping.inference.infer import infer
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.rules.files import read_rule_file
from spanfold.mapping.rules.mappings import RuleSet
from spanfold.mapping.rules.patterns import Pattern
from spanfold.mapping.rules.rule import apply_rules
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Traits

FOLDER = Path(__file__).with_name("dialects")
# These read every record.
GENERAL = ("conventions", "evaluations")
# A platform's SDK wraps any library, so an instrumentor's attributes on the same span are the more exact.
PLATFORMS = ("datadog", "langfuse", "langwatch", "mlflow", "monocle", "sentry")
INSTRUMENTORS = ("botocore", "openinference", "openlit", "openllmetry", "vercel")
# These correct what a tracer has made of one framework's spans. LangSmith's and Logfire's own spans come
# after the first of them, and Pydantic AI after Logfire, which carries it.
UNDER_A_TRACER = (
    "agno", "beeai", "crewai", "haystack", "smolagents", "openai_agents", "llama_index",
    "llama_index_openllmetry", "dspy", "langchain", "openllmetry_js", "google_adk", "honeyhive", "langsmith",
    "litellm", "logfire",
)  # fmt: skip
FRAMEWORKS = (
    "ag2", "any_agent", "effect", "genkit", "koog", "langchain4j", "livekit", "llama_index_own", "mastra",
    "mirascope", "pipecat", "pydantic_ai", "semantic_kernel", "spring_ai", "strands", "voltagent", "agentops",
)  # fmt: skip
CODING_AGENTS = ("claude_code", "codex", "copilot", "gemini_cli", "opencode", "qwen_code")
# What the application declares outright comes after all that its libraries say.
DECLARED = ("decimalai",)
# Each of these reads its records alone.
SOLE = ("contentless", "posted")
ORDER = (*GENERAL, *PLATFORMS, *INSTRUMENTORS, *UNDER_A_TRACER, *FRAMEWORKS, *CODING_AGENTS, *DECLARED, *SOLE)


def _load(name: str) -> Dialect:
    if not (file := FOLDER / f"{name}.toml").exists():
        dialect: Dialect = import_module(f"spanfold.mapping.dialects.{name}").DIALECT
        return dialect
    _, match, rules, others = read_rule_file(file.read_text(encoding="utf-8"), ("infer", "traits"))
    return Dialect(
        partial(_read_by_rules, RuleSet(rules), others.get("infer", False)),
        scopes=_starts(match.scope),
        names=_starts(match.span),
        markers=match.has,
        traits=msgspec.convert(others.get("traits", {}), Traits),
    )


def _starts(pattern: Pattern | None) -> tuple[str, ...]:
    return tuple(each.partition("*")[0] for each in pattern.alternatives) if pattern else ()


def _read_by_rules(rules: RuleSet, infers: bool, source: Source, reading: Reading) -> None:
    if infers and not source.is_log:
        infer(source, reading)
    apply_rules(rules.rules_for(source), source, reading)


DIALECTS = {name: _load(name) for name in ORDER}
_WITHOUT_A_DIALECT = tomllib.loads((FOLDER / "inferred.toml").read_text(encoding="utf-8"))
_EVERY: list[Any] = [
    *(dialect.traits for dialect in DIALECTS.values()),
    *(msgspec.convert(table, Traits) for table in _WITHOUT_A_DIALECT.values()),
]
TRAITS = Traits(*(sum(each, ()) for each in zip(*map(msgspec.structs.astuple, _EVERY), strict=True)))
"""Those of all emitters together."""
