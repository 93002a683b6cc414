"""Stores what the fold has found out about how records belong together, so that every later read finds it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple
from uuid import UUID

from more_itertools import chunked, map_reduce
from msgspec.structs import replace

from spanfold.fold.groups import SplitGroup
from spanfold.fold.run import FoldedRun
from spanfold.fold.splitting import Part
from spanfold.fold.strays import as_copy, copies_for
from spanfold.ingest.notes import link_in_group, note
from spanfold.mapping.facts import REVISION, Facts, Link, Role, encode_facts
from spanfold.model.record import DERIVED_WRITER, Record, RecordColumns, RunRow, Stamp, TraceKey, to_micros
from spanfold.storage.engine.database import Database
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.intake import Intake
from spanfold.storage.records.whole import WholeRecords
from spanfold.storage.runs.strays import Sighting, Strays
from spanfold.storage.runs.table import RunStore

FoldRuns = Callable[[list[TraceKey]], dict[TraceKey, FoldedRun]]
_SLACK_US = 10**6
_MOVES_AN_INSERT = 200


class _Move(NamedTuple):
    """Records that are to count in another run."""

    source: TraceKey
    run_id: bytes
    records: list[Facts]

    @property
    def link(self) -> Link:
        return Link("copied", self.run_id, tuple(sorted(facts.record_id for facts in self.records)))


class Linker:
    def __init__(
        self, database: Database, intake: Intake, changed: Callable[[list[TraceKey], bool], None]
    ) -> None:
        """`changed` is told of each trace that is written to, and whether it has to be folded again."""
        self._database = database
        self._intake, self._runs, self._strays = intake, RunStore(database), Strays(database)
        self._changed = changed
        self._has_strays: dict[str, bool] = {}

    def note_parts(self, group: SplitGroup, rows: list[RunRow], version_base: int) -> None:
        """Call before the rows are stored, so that each can be found by its id, and cancelled later."""
        workspace, group_id = group.key
        current = {(UUID(row.summary.id).bytes, to_micros(row.summary.created_at)) for row in rows}
        shown = {(link.run_id, link.created_us) for link in group.links if link.kind == "shown"}
        current_ids = {(row.part_id, 0) for row in rows}
        notes = [link_in_group(run_id, Link("part", group_id)) for run_id, _ in current_ids - shown]
        notes += [
            link_in_group(group_id, Link("shown", run_id, (), at))
            for run_id, at in (current | current_ids) - shown
        ]
        for part in group.parts:
            if (deleted_us := group.deleted_us(part)) is not None:
                notes += self._gaps(group, part, deleted_us)
            elif part.link and part.link.kind == "continues":
                self._continue(group, part, part.link.run_id)
        self._store(workspace, notes, fold_again=False)
        # The trace may have had a row of its own before it was known to hold several runs.
        outdated = (shown | {(group_id, at) for at in group.arrivals}) - current
        self._runs.cancel(group.key, [each for each in outdated if each[1]], version_base + group.version)

    def join_strays(self, rows: Collection[RunRow], fold_runs: FoldRuns) -> None:
        """Call after the rows are stored. Of two servers that each store one side, at least one sees both."""
        by_workspace = defaultdict(list)
        for row in rows:
            if row.call_keys:
                by_workspace[row.workspace].append(row)
        for workspace, own in by_workspace.items():
            if pairs := set(self._candidates(workspace, own)):
                self._join(pairs, fold_runs(list({key for pair in pairs for key in pair})))

    def _candidates(self, workspace: str, rows: list[RunRow]) -> Iterator[tuple[TraceKey, TraceKey]]:
        """Each is a run, and a stray that may belong to it."""
        if any(row.seeks for row in rows) or self._database.is_shared:
            self._has_strays[workspace] = True
        elif workspace not in self._has_strays:
            self._has_strays[workspace] = self._strays.exist(workspace)
        if self._has_strays[workspace]:
            for own, other in self._strays.sharing_a_key(workspace, [*map(Sighting.of, rows)], _SLACK_US):
                own_key, other_key = TraceKey(workspace, own.run_id), TraceKey(workspace, other.run_id)
                yield from [(other_key, own_key)] if own.seeks else []
                yield from [(own_key, other_key)] if other.seeks else []

    def _join(self, pairs: Iterable[tuple[TraceKey, TraceKey]], runs: dict[TraceKey, FoldedRun]) -> None:
        """Takes the pairs of one workspace."""
        usable = (pair for pair in pairs if runs.keys() >= {*pair} and not runs[pair[1]].row.group_id)
        matches = [
            (match.distance, host, stray.key, match.records)
            for host, strays in map_reduce(usable, itemgetter(0), lambda pair: runs[pair[1]]).items()
            for stray, match in copies_for(runs[host], strays)
        ]
        taken: set[object] = set()
        moves = []
        for _, host, stray, records in sorted(matches, key=lambda match: match[:3]):
            # A record goes to one run, and a call takes one twin from each tracer.
            claims: set[object] = {(stray, records[0].record_id)}
            claims |= set() if records[0].scores else {(host, records[0].span_id, records[0].scope)}
            if taken.isdisjoint(claims):
                taken |= claims
                moves.append(_Move(stray, runs[host].row.part_id or host.trace_id, records))
        for some in chunked(moves, _MOVES_AN_INSERT):
            links = [note(each.source.trace_id, Facts(b"", 0, link=each.link)) for each in some]
            self._store(some[0].source.workspace, [*self._copies(some), *links], fold_again=True)

    def _gaps(self, group: SplitGroup, part: Part, deleted_us: int) -> Iterator[Record]:
        """What stays of a deleted run: where it began, so that its neighbours remain as they are."""
        first, records = (
            part.first or Facts(b"", part.last_call_start, role=Role(splits="by_span")),
            part.records,
        )
        end = max([deleted_us * 1000, *(facts.end for facts in records)])
        if part.link and (first.role.splits == "by_time" or not first.span_id):
            # A record from after the deletion is hidden and not noted, since its own prompt may yet come.
            records, end = [facts for facts in records if facts.start <= first.end], first.end
        elif first.span_id and first.role.splits == "by_span":
            end = first.end
        if record_ids := sorted(facts.record_id for facts in records):
            Deletions(self._database).note_records(group.key, record_ids)
            link = Link("gap", part.own_id, tuple(record_ids))
            role = Role(splits=first.role.splits, begins=first.role.begins)
            yield note(
                group.key.trace_id,
                Facts(first.span_id, first.start, max(end - first.start, 0), link=link, role=role),
            )

    def _continue(self, group: SplitGroup, part: Part, trace_id: bytes) -> None:
        links = [link for link in group.links if link.kind == "copied" and link.run_id == trace_id]
        done = {record_id for link in links for record_id in link.record_ids}
        if new := [as_copy(facts, b"", b"") for facts in part.records if facts.record_id not in done]:
            move = _Move(group.key, trace_id, new)
            self._store(group.key.workspace, [*self._copies([move])], fold_again=True)
            self._store(group.key.workspace, [link_in_group(group.key.trace_id, move.link)], fold_again=False)

    def _copies(self, moves: list[_Move]) -> Iterator[Record]:
        wanted = defaultdict(list)
        for source, run_id, records in moves:
            for facts in records:
                wanted[source, facts.record_id].append((run_id, encode_facts(replace(facts, record_id=0))))
        for piece in WholeRecords(self._database).of_traces({each.source for each in moves}):
            for stored in (each for each in piece if each.record.payload):
                for run_id, facts_bytes in wanted.pop((stored.key, stored.record.record_id), ()):
                    yield stored.record._replace(trace_id=run_id, facts=facts_bytes)

    def _store(self, workspace: str, records: list[Record], fold_again: bool) -> None:
        if not records:
            return
        try:
            stamp = Stamp(DERIVED_WRITER, self._database.now_us(), REVISION)
            self._intake.insert([(workspace, RecordColumns.of(records), stamp)])
        finally:
            self._changed([TraceKey(workspace, record.trace_id) for record in records], fold_again)
