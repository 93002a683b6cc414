"""Folds runs by their ids, whether a run is a whole trace or one of several in a group."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from spanfold.fold.run import FoldedRun, fold
from spanfold.fold.splitting import Part, split
from spanfold.fold.stored import WEIGHT_OF_A_DELETED_RUN, distinct_records, first_arrivals, weight_of
from spanfold.mapping.facts import REVISION, Facts, decode_facts
from spanfold.model.record import TOMBSTONE_WRITER, StoredFacts, TraceKey, to_micros

LoadFacts = Callable[[list[TraceKey]], Mapping[TraceKey, Sequence[StoredFacts]]]
# How a role's field appears in stored facts. Looking for it spares ordinary traces a second decoding.
_SPLITS = b"\xa6splits"


class SplitGroup:
    def __init__(self, key: TraceKey, stored: Sequence[StoredFacts], load: LoadFacts) -> None:
        spans, logs, notes = distinct_records(stored)
        self.key = key
        self.links = [note.link for note in notes if note.link]
        self.record_count = len(spans) + len(logs)
        self.arrivals = first_arrivals(stored, notes)
        self._pointers = [note for note in notes if note.child]
        self._stored: dict[int, list[StoredFacts]] = defaultdict(list)
        for record in stored:
            self._stored[record[0]].append(record)
        marks = [note for note in notes if note.link and note.link.kind in ("gap", "continues")]
        self.parts = split(key.trace_id, spans + logs, marks)
        ids = {part.own_id for part in self.parts} | {
            link.run_id for link in self.links if link.kind == "shown"
        }
        # A run's scores and its tombstone are stored under its own id.
        found = load([key._replace(trace_id=each) for each in ids - {key.trace_id}])
        self._own = {
            each.trace_id: [row for row in rows if _SPLITS not in row[4]] for each, rows in found.items()
        }
        self.version = REVISION << 40 | self._weight(marks)

    def shown_parts(self) -> list[Part]:
        return [
            part for part in self.parts if part.records and not (part.link and part.link.kind == "continues")
        ]

    def key_of(self, part: Part) -> TraceKey:
        return self.key if part.is_the_trace else self.key._replace(trace_id=part.own_id)

    def stored_of(self, part: Part) -> list[StoredFacts]:
        return [row for facts in part.records for row in self._stored[facts.record_id]]

    def deleted_us(self, part: Part) -> int | None:
        return min(
            (row[2] for row in self._own.get(part.own_id, ()) if row[1] == TOMBSTONE_WRITER), default=None
        )

    def fold(self, part: Part) -> FoldedRun | None:
        own = self._own.get(part.own_id, [])
        pointers = (
            [row for note in self._pointers for row in self._stored[note.record_id]]
            if part.is_the_trace
            else []
        )
        if not (run := fold(self.key_of(part), self.stored_of(part) + own + pointers)):
            return None
        if part.is_followed:
            run.row.summary.complete = run.row.summary.agent_ended = True
        # A score that came before its run was listed by itself for a time.
        stale = {*run.row.stale_created_us, *first_arrivals(own)} - {to_micros(run.row.summary.created_at)}
        run.row = run.row._replace(
            version=self.version,
            stale_created_us=sorted(stale),
            record_ids=[*run.row.record_ids, *(facts.record_id for facts in part.records)],
            group_id=self.key.trace_id,
            part_id=part.own_id,
        )
        run.homes = {
            self.key: frozenset(facts.record_id for facts in part.records),
            self.key._replace(trace_id=part.own_id): None,
        }
        return run

    def _weight(self, marks: list[Facts]) -> int:
        """All the group's runs have one version, since a record can move from one of them to another.

        A deleted run counts for more than its records did, so the version does not fall when they are purged.
        """
        deleted = {part.own_id for part in self.parts if self.deleted_us(part) is not None}
        deleted |= {link.run_id for link in self.links if link.kind == "gap"}
        live = [row for part in self.parts if part.own_id not in deleted for row in self.stored_of(part)]
        own = sum(weight_of(rows) for run_id, rows in self._own.items() if run_id not in deleted)
        return (
            weight_of(live) + own + len(marks) + len(self._pointers) + WEIGHT_OF_A_DELETED_RUN * len(deleted)
        )


class Found(NamedTuple):
    traces: dict[TraceKey, Sequence[StoredFacts]]
    """The ids that name a whole trace."""
    groups: dict[TraceKey, SplitGroup]
    """The ids that name a split group, or one of its runs."""


def find(keys: Collection[TraceKey], load: LoadFacts) -> Found:
    """An id under which nothing is stored is left out."""
    stored = dict(load(list(keys)))
    homes = {key: home for key, rows in stored.items() if (home := _group_of(key, rows))}
    if not homes:
        return Found(stored, {})
    every = stored | dict(load(list(set(homes.values()) - stored.keys())))
    groups = {home: SplitGroup(home, every.get(home, ()), load) for home in set(homes.values())}
    traces = {key: rows for key, rows in stored.items() if key not in homes}
    return Found(traces, {key: groups[home] for key, home in homes.items()})


def fold_runs(keys: Collection[TraceKey], load: LoadFacts) -> dict[TraceKey, FoldedRun]:
    """An id that names no run is left out. A deleted run is not."""
    traces, groups = find(keys, load)
    runs = {key: fold(key, stored) for key, stored in traces.items()}
    for key, group in groups.items():
        for part in group.shown_parts():
            if key == group.key_of(part) or key.trace_id == part.own_id:
                runs[key] = group.fold(part)
    return {key: run for key in keys if (run := runs.get(key))}


def _group_of(key: TraceKey, stored: Sequence[StoredFacts]) -> TraceKey | None:
    home = None
    for record in stored:
        if record[4].find(_SPLITS) >= 0 and (facts := decode_facts(record[4])).role.splits:
            home = (
                key._replace(trace_id=facts.link.run_id) if facts.link and facts.link.kind == "part" else key
            )
            break
    # A trace that was deleted whole, before it was known to hold several runs, stays so.
    return None if home == key and any(record[1] == TOMBSTONE_WRITER for record in stored) else home
