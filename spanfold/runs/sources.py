"""Who sends to a workspace, what became of it, and what may be missing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from urllib.parse import urlencode

from spanfold.errors import UnavailableError
from spanfold.ingest.tally import SourceTally
from spanfold.model.doubts import SUGGEST, Doubt, in_words, known_doubts
from spanfold.model.record import from_micros
from spanfold.model.schema import documented
from spanfold.otlp.rejections import Rejection
from spanfold.storage.runs.sources import SourceStore


@documented
@dataclass(slots=True)
class Rejected:
    reason: str
    """Such as `not_genai`, `metrics` or `no_trace`."""
    message: str
    count: int
    """A record that is sent again counts again."""


@documented
@dataclass(slots=True)
class Hint:
    code: Doubt | Literal["no_messages"]
    message: str
    link: str | None = None
    """A page of the dashboard that shows the traces."""


@documented
@dataclass(slots=True)
class SenderSummary:
    service_name: str
    scope: str
    """The instrumentation library."""
    last_sent_at: datetime
    records_stored: int = 0
    """Spans and log records that are in the store now, each counted once."""
    records_in_runs: int = 0
    runs: int = 0
    """The runs that have at least one of those records."""
    rejected: list[Rejected] = field(default_factory=list)
    hints: list[Hint] = field(default_factory=list)


class Sources:
    def __init__(self, store: SourceStore, tally: SourceTally) -> None:
        self._store = store
        self._tally = tally

    def all(self, workspace: str) -> list[SenderSummary]:
        """The one that sent last comes first."""
        # On a full disk, the counts that are already saved are still worth showing.
        with suppress(UnavailableError):
            self._tally.save()
        stored = self._store.stored(workspace)
        services_with_runs = {row["service"] for row in stored if row["runs"]}
        found = {
            (row["service"], row["scope"]): _summary(row, row["service"] in services_with_runs)
            for row in stored
        }
        for service, scope, reason, last_us, count in self._store.heard(workspace):
            source = found.setdefault((service, scope), SenderSummary(service, scope, from_micros(last_us)))
            source.last_sent_at = max(source.last_sent_at, from_micros(last_us))
            if count:
                source.rejected.append(Rejected(reason, Rejection[reason.upper()].value, count))
                source.rejected.sort(key=lambda each: (-each.count, each.reason))
        return sorted(
            found.values(), key=lambda each: (-each.last_sent_at.timestamp(), each.service_name, each.scope)
        )


def _summary(row: dict[str, Any], service_has_runs: bool) -> SenderSummary:
    counts = row["stored"], row["in_runs"], row["runs"]
    hints = [*_hints(row, service_has_runs)]
    return SenderSummary(row["service"], row["scope"], from_micros(row["last_us"]), *counts, [], hints)


def _hints(row: dict[str, Any], service_has_runs: bool) -> Iterator[Hint]:
    def link(**filters: str) -> str:
        return f"/traces?{urlencode({'service_name': row['service'], 'scope_name': row['scope']} | filters)}"

    if row["unread_traces"]:
        message = (
            "Some traces are not listed as runs, though they have attributes that look like a model or token "
            f"counts. {SUGGEST}"
        )
        yield Hint("unread_attributes", message, link(include_non_runs="true", doubt="unread_attributes"))
    elif row["other_traces"] and not row["runs"]:
        advice = (
            "That is usual beside a library that traces the model calls."
            if service_has_runs
            else f"If they are an agent's, its spans have names that Spanfold does not know. {SUGGEST}"
        )
        message = f"No model call was found in these traces, so they are not listed as runs. {advice}"
        yield Hint("no_model_call", message, link(include_non_runs="true"))
    if row["lacks_messages"]:
        yield Hint("no_messages", "No messages: switch content capture on in the sender, or map them.")
    latest = row["latest_doubts"]
    counts = Counter(doubt for doubts in latest for doubt in _causes(doubts))
    for doubt in known_doubts(counts):
        if doubt != "no_price":
            share = f"{counts[doubt]} of the latest {len(latest)} runs" if len(latest) > 1 else "Its run"
            yield Hint(doubt, f"{share}: {in_words(doubt)}", link(include_fixtures="true", doubt=doubt))
    if models := ", ".join(row["unpriced"]):
        yield Hint(
            "no_price", f"No price for {models}: add one with --prices-file, then run `spanfold remap`."
        )


def _causes(doubts: list[str]) -> list[str]:
    """Counts that arrived and were not read are no reason to ask the provider for them."""
    return [doubt for doubt in doubts if doubt != "no_tokens" or "unread_attributes" not in doubts]
