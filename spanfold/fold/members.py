"""Folds a run from the records under its id and those of its members."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol
from uuid import UUID

from msgspec.structs import replace

from spanfold.fold.run import FoldedRun, fold
from spanfold.fold.sightings import tools_of
from spanfold.fold.stored import distinct_records, first_arrivals, version_of
from spanfold.mapping.facts import Facts, Labels
from spanfold.model.members import OF_A_SESSION, Member
from spanfold.model.record import TOMBSTONE_WRITER, StoredFacts, TraceKey, to_micros

Stored = Mapping[TraceKey, Sequence[StoredFacts]]
# How a note's field appears in stored facts. Looking for it spares decoding a whole session.
_LINK = b"\xa4link"


class FactSource(Protocol):
    """Where a fold gets its facts. What is not stored is left out, and repeats may be among the rest."""

    def facts_of(self, keys: Collection[TraceKey]) -> Stored: ...

    def some_facts_of(self, wanted: Mapping[TraceKey, Collection[int]]) -> Stored:
        """Takes the ids of the wanted records of each trace, and may give more."""

    def members_of(self, keys: Collection[TraceKey]) -> Mapping[TraceKey, Sequence[Member]]:
        """The members that have each id as their run or their source, ended ones included."""


class Gathered(NamedTuple):
    """All that one run is folded from."""

    key: TraceKey
    own: Sequence[StoredFacts]
    members: Sequence[Member] = ()
    borrowed: Sequence[Sequence[StoredFacts]] = ()
    """For each of the members, the facts that this run takes from it."""

    def taken(self, *kinds: str) -> Iterator[tuple[Member, Sequence[StoredFacts]]]:
        """The current members of these kinds that belong to this run."""
        for member, stored in zip(self.members, self.borrowed, strict=True):
            if member.is_current and member.kind in kinds and member.run == self.key:
                yield member, stored

    def given(self, *kinds: str) -> Iterator[tuple[Member, Sequence[StoredFacts]]]:
        """The current members of these kinds that this trace is the source of."""
        for member, stored in zip(self.members, self.borrowed, strict=True):
            if member.is_current and member.kind in kinds and member.source == self.key:
                yield member, stored

    def was_split(self) -> bool:
        """A trace that was deleted whole keeps its members, which tell what is left to delete."""
        is_split = bool(self.members) and any(self.given(*OF_A_SESSION))
        return is_split and bool(self.own) and all(row[1] != TOMBSTONE_WRITER for row in self.own)

    def version(self) -> int:
        """It rises with each record and with each change of a member, even one that takes records away."""
        notes = distinct_records([row for row in self.own if _LINK in row[4]]).notes
        return version_of(self.own, notes) + sum(member.version for member in self.members)

    def unsplit(self) -> Sequence[StoredFacts]:
        """Its own records, but for those of a session that belong to other runs."""
        split_off = {each for member, _ in self.given("prompt", "continued") for each in member.record_ids}
        return [row for row in self.own if row[0] not in split_off] if split_off else self.own

    def arrivals(self) -> set[int]:
        """Each time under which a row of this run may have been filed."""
        filed = [each for each in self.members if each.kind == "prompt" and each.run == self.key]
        filed += [each for each in self.members if each.kind == "trace" and each.source == self.key]
        return {at for member in filed for at in member.arrivals} | {*first_arrivals(self.unsplit())}


def gather(own: Stored, members: Mapping[TraceKey, Sequence[Member]], source: FactSource) -> list[Gathered]:
    """Gathers for each id that has records or members."""
    wanted: dict[TraceKey, set[int]] = defaultdict(set)
    other_ids = []
    current = ((end, each) for end, its in members.items() for each in its if each.is_current)
    for key, member in current:
        if member.kind == "trace":
            other_ids += [member.run] if member.source == key else []
        elif member.run == key and member.record_ids:
            wanted[member.source].update(member.record_ids)
    rows: dict[tuple[TraceKey, int], list[StoredFacts]] = defaultdict(list)
    for home, stored in source.some_facts_of(wanted).items() if wanted else ():
        for row in stored:
            rows[home, row[0]].append(row)
    # A run that goes by its session's id has its tombstone under the id by which it is deleted.
    under_other_ids = source.facts_of(other_ids) if other_ids else {}

    def borrowed(key: TraceKey, member: Member) -> Sequence[StoredFacts]:
        if member.kind == "trace" or member.run != key:
            return under_other_ids.get(member.run, ()) if member.kind == "trace" else ()
        return [row for record_id in member.record_ids for row in rows.get((member.source, record_id), ())]

    return [Gathered(key, stored) for key, stored in own.items() if key not in members] + [
        Gathered(key, own.get(key, ()), its, [borrowed(key, member) for member in its])
        for key, its in members.items()
    ]


def fold_runs(keys: Collection[TraceKey], source: FactSource) -> dict[TraceKey, FoldedRun]:
    """An id that names no run is left out. A deleted run is not."""
    every = {each.key: each for each in gather(source.facts_of(keys), source.members_of(keys), source)}
    # The other id of a run that goes by its session's still names it.
    named = {key: member.source for key, each in every.items() for member, _ in each.taken("trace")}
    by_session = fold_runs(set(named.values()), source) if named else {}
    found = (
        (key, by_session.get(named[key]) if key in named else fold_whole(every[key]))
        for key in keys
        if key in every
    )
    return {key: run for key, run in found if run}


def fold_whole(gathered: Gathered) -> FoldedRun | None:
    if not gathered.members:
        return fold(gathered.key, gathered.own)
    if not (alone := fold_alone(gathered)):
        return None
    guests = [facts for member, stored in gathered.taken("guest") for facts in _as_guests(member, stored)]
    lent = {record_id for member, _ in gathered.given("guest") for record_id in member.record_ids}
    if lent and is_all_lent(alone, lent):
        lent = set(alone.stored_by_id)
    run = (_fold(gathered, guests, lent) if guests or lent else None) or alone
    for member, _ in gathered.taken("guest"):
        run.homes[member.source] = frozenset(member.record_ids)
    row = run.row
    for member, _ in gathered.given("child"):
        row.summary.parent_trace_id = str(UUID(bytes=member.run_id))
        row = row._replace(parent_ids=[*row.parent_ids, member.run_id])
    children = {member.source_id for member, _ in gathered.taken("child")}
    run.row = row._replace(
        version=row.version if row.deleted else gathered.version(),
        stale_created_us=sorted(
            (gathered.arrivals() | {*row.stale_created_us}) - {to_micros(row.summary.created_at)}
        ),
        child_ids=sorted(children.union(row.child_ids)),
        # Other traces find the run by what it is without them.
        sighting=alone.row.sighting,
    )
    return run


def fold_alone(gathered: Gathered) -> FoldedRun | None:
    """Folds the run with its part of a session, but as if no other run existed."""
    return _fold(gathered, [], ())


def is_all_lent(alone: FoldedRun, lent: Collection[int]) -> bool:
    """Whether the trace only tells again of other runs. Its own agent and tools then count for nothing."""
    steps = [call.lead for call in alone.calls] or tools_of(alone.structure)
    return bool(steps) and all(step.record_id in lent for step in steps)


def _fold(gathered: Gathered, guests: list[Facts], lent: Collection[int]) -> FoldedRun | None:
    key, own = gathered.key, gathered.unsplit()
    if any(gathered.taken("trace")):
        return None
    parts, continued = [*gathered.taken("prompt"), *gathered.given("trace")], [*gathered.taken("continued")]
    guests = guests + [facts for member, stored in continued for facts in _as_guests(member, stored)]
    guests += [
        _as_context(facts)
        for _, stored in gathered.taken("around")
        for facts in distinct_records(stored).spans
    ]
    if not (run := fold(key, [*own, *(row for _, stored in parts for row in stored)], guests, lent)):
        return None
    for member, _ in parts:
        record_ids = frozenset(member.record_ids if member.kind == "prompt" else (row[0] for row in own))
        run.homes |= {member.source: record_ids, member.run: None}
        run.row = run.row._replace(
            record_ids=[*run.row.record_ids, *record_ids], group_id=member.source_id, part_id=member.run_id
        )
        if member.is_followed:
            run.row.summary.complete = run.row.summary.agent_ended = True
    run.homes |= {member.source: frozenset(member.record_ids) for member, _ in continued}
    return run


def _as_context(span: Facts) -> Facts:
    """It has no record id, since its record is another run's to show and to delete."""
    mapped = {
        name: text for name, text in (span.mapped or {}).items() if name not in ("user_input", "final_output")
    }
    return Facts(
        b"",
        span.start,
        log_position=(0, span.start, 0),
        service=span.service,
        scope=span.scope,
        session_id=span.session_id,
        session_is_guessed=span.session_is_guessed,
        labels=span.labels
        and replace(
            span.labels, metadata=(span.labels.metadata or {}) | (span.labels.own_attributes or {}) or None
        ),
        mapped=mapped or None,
        is_a_guest=True,
    )


def _as_guests(member: Member, stored: Sequence[StoredFacts]) -> Iterable[Facts]:
    """A guest is a log record of the step that it tells of, so it adds no span.

    Of the run it names only the user, so that deleting a user reaches the run.
    """
    span_ids = dict(zip(member.record_ids, member.span_ids, strict=False))
    spans, logs, _ = distinct_records(stored)
    for facts in spans + logs:
        user_id = facts.labels and facts.labels.user_id
        yield replace(
            facts,
            span_id=span_ids.get(facts.record_id, b""),
            parent_id=b"",
            log_position=facts.log_position or (0, facts.start, 0),
            session_id=None,
            labels=Labels(user_id=user_id) if user_id else None,
            role=replace(facts.role, splits=None, begins=None, is_tentative=False),
            is_a_guest=True,
        )


def changes(before: Iterable[Member], after: Iterable[Member]) -> list[Member]:
    """The rows that turn the stored members into these, each with a version above its last."""
    stored = {member[:4]: member for member in before}
    wanted = {member[:4]: member for member in after}
    changed = []
    for place in stored.keys() | wanted.keys():
        old = stored.get(place) or Member(*place, is_current=False)
        new = wanted.get(place) or Member(*place, is_current=False)
        new = new._replace(arrivals=sorted({*old.arrivals, *new.arrivals}))
        if _said(new) != _said(old):
            # Of two servers that both replace one row, the one that has seen more records wins.
            changed.append(new._replace(version=old.version + 1 + abs(new.weight - old.weight)))
    return changed


def _said(member: Member) -> tuple[object, ...]:
    lists = map(tuple, (member.record_ids, member.span_ids, member.arrivals))
    return *lists, member.is_followed, member.weight, member.is_current
