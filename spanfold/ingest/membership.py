"""Keeps `run_members` in step with the records: splits sessions, and joins traces that share a call."""

from collections.abc import Collection, Mapping, Sequence

from more_itertools import map_reduce

from spanfold.fold.joins import joins_among
from spanfold.fold.members import Gathered, changes, fold_alone, gather, is_all_lent
from spanfold.fold.run import FoldedRun
from spanfold.fold.sessions import Session, gap_of
from spanfold.ingest.deleted import DeletedRuns
from spanfold.ingest.facts import WrittenFacts
from spanfold.ingest.notes import note
from spanfold.mapping.facts import REVISION, TOMBSTONE, Facts
from spanfold.model.members import OF_A_SESSION, Member, Sighted
from spanfold.model.record import (
    GAP_WRITER,
    TOMBSTONE_WRITER,
    Record,
    RecordColumns,
    Sighting,
    Stamp,
    TraceKey,
)
from spanfold.storage.engine.database import Database
from spanfold.storage.records.deletions import Deletions
from spanfold.storage.records.intake import Intake
from spanfold.storage.records.members import MemberStore
from spanfold.storage.runs.sightings import Company, Sightings

# A run's guest may be the guest of another run too, and so on. So many steps from a change are followed.
_STEPS_FROM_A_CHANGE = 3


class Changes:
    """What is to be stored. The runs that it touches have to be folded again afterwards."""

    def __init__(self) -> None:
        self.members: list[Member] = []
        self.gaps: list[tuple[TraceKey, Facts]] = []
        self.deleted: list[TraceKey] = []

    def touched(self) -> set[TraceKey]:
        ends = {end for member in self.members for end in (member.run, member.source)}
        return ends.union(self.deleted, (key for key, _ in self.gaps))


class Membership:
    def __init__(self, database: Database, intake: Intake, facts: WrittenFacts, deleted: DeletedRuns) -> None:
        self._database, self._intake, self._facts, self._deleted = database, intake, facts, deleted
        self._members, self._deletions = MemberStore(database), Deletions(database)
        self._sightings = Sightings(database)

    def split(self, gathered: Gathered, due: Changes) -> None:
        """Takes a session. Only the prompts that have changed are touched."""
        key, session = gathered.key, Session(gathered.key, gathered.own)
        deleted = self._deleted.among(key.workspace, session.run_ids())
        if deleted and (gaps := session.gaps(self._deletions.times_of(key.workspace, deleted))):
            due.gaps += [(key, gap) for gap in gaps]
        else:
            before = [each for each in gathered.members if each.kind in OF_A_SESSION and each.source == key]
            due.members += changes(before, session.members())

    def company_of(self, seen: Mapping[str, Collection[Sighting]]) -> dict[str, Company]:
        return self._sightings.company_of(seen) if seen else {}

    def join(
        self, workspace: str, seen: Sequence[Sighting], company: Company, joined: set[bytes], due: Changes
    ) -> None:
        """Takes the runs that were just folded, and the ids of those among them that are part of a join.

        Call after their rows are stored. Of two servers that each store one side, one then sees both.
        """
        wanted, deleted = self._sightings.near(workspace, seen, company)
        wanted |= joined
        looked_for = {each.run_id for each in seen}
        known: dict[bytes, tuple[Gathered, FoldedRun | None]] = {}
        settled: list[bytes] = []
        for steps_left in reversed(range(_STEPS_FROM_A_CHANGE + 1)):
            if not (wanted := wanted - known.keys()):
                break
            known |= (new := self._alone([TraceKey(workspace, run_id) for run_id in wanted]))
            if steps_left:
                settled += new
                sightings = [
                    run.row.sighting for run_id, (_, run) in new.items() if run and run_id not in looked_for
                ]
                wanted, more = self._sightings.near(
                    workspace, [*filter(None, sightings)], Company(True, True)
                )
                wanted.update(end for each, _ in new.values() for end in joined_ends(each))
                deleted += more
        _decide(known, settled, deleted, due)

    def store(self, due: Changes) -> None:
        """The members go last, because a deleted run's members tell what is left to delete."""
        self._deletions.note_traces(due.deleted)
        self._deletions.note_records([(key, gap.link.record_ids) for key, gap in due.gaps if gap.link])
        now_us = self._database.now_us()
        notes = [(key, note(key.trace_id, gap), Stamp(GAP_WRITER, now_us, REVISION)) for key, gap in due.gaps]
        notes += [
            (key, Record(key.trace_id, 0, False, TOMBSTONE, b"", b""), Stamp(TOMBSTONE_WRITER, now_us, 0))
            for key in due.deleted
        ]
        try:
            if notes:
                self._intake.insert(
                    [(key.workspace, RecordColumns.of([each]), stamp) for key, each, stamp in notes]
                )
        finally:
            self._facts.forget([key for key, *_ in notes])
        if due.members:
            self._facts.note_members(due.touched())
            self._members.put(due.members)

    def _alone(self, keys: list[TraceKey]) -> dict[bytes, tuple[Gathered, FoldedRun | None]]:
        every = gather(self._facts.facts_of(keys), self._facts.members_of(keys), self._facts)
        return {each.key.trace_id: (each, fold_alone(each)) for each in every}


def joined_ends(gathered: Gathered) -> set[bytes]:
    """The ids on both sides of each join that the run is part of."""
    joins = (each for each in gathered.members if each.is_current and each.kind not in OF_A_SESSION)
    return {end for member in joins for end in (member.run_id, member.source_id)}


def _decide(
    known: Mapping[bytes, tuple[Gathered, FoldedRun | None]],
    settled: list[bytes],
    deleted: list[Sighted],
    due: Changes,
) -> None:
    """Only the `settled` runs have all their possible hosts among the known ones."""
    alive = {run_id: run for run_id, (_, run) in known.items() if run and not run.row.deleted}
    gone = {run_id for run_id, (_, run) in known.items() if run and run.row.deleted}
    gone |= {each.sighting.run_id for each in deleted}
    by_source = map_reduce(joins_among(alive.values(), deleted), lambda member: member.source_id)
    for source_id in settled:
        gathered, after = known[source_id][0], by_source.get(source_id, [])
        before = [
            each for each in gathered.members if each.kind not in OF_A_SESSION and each.source_id == source_id
        ]
        lost = [
            each for each in before + after if each.is_current and each.record_ids and each.run_id in gone
        ]
        if (run := alive.get(source_id)) and (
            lost := [each for each in lost if run.record_ids() & {*each.record_ids}]
        ):
            if is_all_lent(run, {record_id for member in lost for record_id in member.record_ids}):
                due.deleted.append(run.key)
            else:
                due.gaps += [(run.key, gap_of(member.run_id, member.record_ids)) for member in lost]
        else:
            due.members += changes(before, after)
