"""From the rows that are stored for a trace to its distinct records, their weight and their arrival."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from spanfold.fold.posted import first_posting
from spanfold.mapping.facts import REVISION, Facts, decode_facts
from spanfold.model.record import Stamp, StoredFacts

WEIGHT_MASK = 2**40 - 1
# This is more than a run can have weighed, so its parent's version rises when it is deleted.
WEIGHT_OF_A_DELETED_RUN = 2**24
LOG_ORDER = attrgetter("log_position", "record_id")


class Records(NamedTuple):
    spans: list[Facts]
    logs: list[Facts]
    """They are sorted by `LOG_ORDER`."""
    notes: list[Facts]
    """Pointers to child runs, gaps, and marks of where a session continues."""


def distinct_records(stored: Sequence[StoredFacts]) -> Records:
    encoded = {record[0]: record[4] for record in stored}
    if len(encoded) < len(stored):
        encoded = {record[0]: record[4] for record in sorted(stored, key=_precedence)}
    spans: list[Facts] = []
    logs: list[Facts] = []
    notes: list[Facts] = []
    for record_id, data in encoded.items():
        facts = decode_facts(data)
        facts.record_id = record_id
        if facts.child or facts.link:
            notes.append(facts)
        else:
            (spans if facts.log_position is None else logs).append(facts)
    if deleted := deleted_ids(notes):
        spans, logs = ([each for each in some if each.record_id not in deleted] for some in (spans, logs))
    logs.sort(key=LOG_ORDER)
    return Records(first_posting(spans, stored), logs, notes)


def deleted_ids(notes: Sequence[Facts]) -> set[int]:
    return {record_id for note in notes if note.link for record_id in note.link.record_ids}


def weight_of(stored: Sequence[StoredFacts]) -> int:
    """Rises with each record that is added or mapped again, so the fold that saw the most wins."""
    revisions = {record[:2]: record[3] for record in stored}
    if len(revisions) < len(stored):
        revisions = {record[:2]: record[3] for record in sorted(stored, key=_precedence)}
    return sum(revisions.values())


def version_of(stored: Sequence[StoredFacts], notes: Sequence[Facts]) -> int:
    """A gap counts for more than its records did, so the version does not fall when they are purged."""
    gaps = sum(note.link.kind == "gap" for note in notes if note.link) if notes else 0
    return (REVISION << 40) + weight_of(stored) + gaps * WEIGHT_OF_A_DELETED_RUN


def latest_stamps(stored: Sequence[StoredFacts]) -> dict[tuple[int, int], Stamp]:
    """For each record and writer, the stamp of the copy that the table's merges keep."""
    return {record[:2]: Stamp(*record[1:4]) for record in sorted(stored, key=_precedence)}


def _precedence(record: StoredFacts) -> tuple[int, int, bytes]:
    """Ranks a record's copies as the table's merges do: the newest mapping, then the first to arrive."""
    _, _, received_us, revision, facts = record
    return revision, -received_us, facts


def first_arrivals(stored: Sequence[StoredFacts], notes: Sequence[Facts] = ()) -> list[int]:
    """Each writer commits in order, so any fold has taken one of these as the run's arrival."""
    if notes:
        passed_over = {note.record_id for note in notes} | deleted_ids(notes)
        stored = [record for record in stored if record[0] not in passed_over]
    stamps = {record[1:3] for record in stored}
    if len(stamps) == 1:
        return [stamps.pop()[1]]
    return sorted(set(dict(sorted(stamps, reverse=True)).values()))
