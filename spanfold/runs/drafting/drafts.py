"""Finds the stored records that a mapping is drafted from, or tried on."""

from collections.abc import Iterator, Sequence
from functools import partial

from more_itertools import unique_everseen

from spanfold.catalog.mappings import StoredMappings, name_of
from spanfold.errors import NotFoundError
from spanfold.ingest.workers import Workers
from spanfold.mapping.rules.files import read_rule_file
from spanfold.model.query import RunQuery
from spanfold.model.record import StoredRecord, TraceKey
from spanfold.model.trace import RunSummary
from spanfold.runs.drafting.suggestion import suggest
from spanfold.runs.drafting.trial import MappingTrial, try_mapping
from spanfold.runs.reading import Runs, parse_key
from spanfold.runs.sources import Sources

_TRACES_FOR_A_DRAFT, _MAX_SERVICES, _LOOKED_AT = 30, 5, 100
_MAX_RECORDS, _MAX_BYTES = 5000, 24 * 2**20


class Drafts:
    def __init__(self, runs: Runs, sources: Sources, mappings: StoredMappings, workers: Workers) -> None:
        self._runs, self._sources, self._mappings, self._workers = runs, sources, mappings, workers

    def suggest(self, workspace: str, service: str) -> str:
        """Gives the text of a mapping."""
        if not (stored := self._sample(workspace, [service], _TRACES_FOR_A_DRAFT)):
            raise NotFoundError("no stored trace is of that service: `spanfold sources` lists the services")
        return self._workers.run(partial(suggest, service, stored))

    def try_out(self, workspace: str, text: str, name: str | None, limit: int) -> MappingTrial:
        after = self._mappings.with_one(workspace, name_of(text, name), text)
        rules = read_rule_file(text).rules
        senders = (
            sender.service_name
            for sender in self._sources.all(workspace)
            for rule in rules
            if all(match.may_hold(sender.service_name, sender.scope, None) for match in rule.matches)
        )
        own = read_rule_file(text).match.service
        services = [*unique_everseen(senders)][:_MAX_SERVICES] if rules else own.alternatives if own else []
        stored = self._sample(workspace, services, limit)
        return self._workers.run(partial(try_mapping, text, self._mappings.of(workspace), after, stored))

    def _sample(self, workspace: str, services: Sequence[str], limit: int) -> list[StoredRecord]:
        """Takes whole traces, and stops before the one that would make the sample too large."""
        rows = [row for service in services for row in self._latest(workspace, service, limit)]
        keys = [
            key for row in unique_everseen(rows, lambda row: row.id) if (key := parse_key(workspace, row.id))
        ]
        sample: dict[tuple[TraceKey, int], StoredRecord] = {}
        room = _MAX_BYTES
        for run in self._runs.existing(keys):
            own: list[StoredRecord] = []
            pieces = (
                self._runs.records_of([run]) if len(sample) + run.row.record_count <= _MAX_RECORDS else ()
            )
            for piece in pieces:
                own += (each for _, each in piece)
                if (size := sum(len(each.record.payload) for each in own)) > room:
                    break
            if own and size <= room:
                room -= size
                sample |= {(each.key, each.record.record_id): each for each in own}
        return [*sample.values()]

    def _latest(self, workspace: str, service: str, limit: int) -> Iterator[RunSummary]:
        """The latest traces may all be health checks, so of those that are no runs it takes one a shape."""

        def page(size: int, **filters: object) -> list[RunSummary]:
            given = {"service_name": [service], "include_fixtures": True, "limit": size} | filters
            return self._runs.page(workspace, RunQuery.model_validate(given)).traces

        yield from page(limit)
        yield from page(limit, include_non_runs=True, doubt=["unread_attributes"])
        others = (row for row in page(_LOOKED_AT, include_non_runs=True) if not row.is_run)
        shapes = unique_everseen(others, lambda row: (row.span_count, row.status))
        yield from sorted(shapes, key=lambda row: -row.span_count)[:limit]
