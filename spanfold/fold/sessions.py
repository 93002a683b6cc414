"""The members of a session: one for each of its prompts, and the gaps that deleted prompts leave."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

from more_itertools import map_reduce

from spanfold.fold.splitting import Part, split
from spanfold.fold.stored import distinct_records, first_arrivals, weight_of
from spanfold.mapping.facts import Facts, Link, Role, decode_facts
from spanfold.model.members import Member, MemberKind
from spanfold.model.record import TOMBSTONE_WRITER, StoredFacts, TraceKey

# How a role's field appears in stored facts. Looking for it spares ordinary traces a decoding.
_SPLITS = b"\xa6splits"


def is_a_session(stored: Sequence[StoredFacts]) -> bool:
    for record in stored:
        if record[4].find(_SPLITS) >= 0 and decode_facts(record[4]).role.splits:
            # A trace that was deleted whole, before it was known to hold several runs, stays so.
            return all(each[1] != TOMBSTONE_WRITER for each in stored)
    return False


class Session:
    def __init__(self, key: TraceKey, stored: Sequence[StoredFacts]) -> None:
        spans, logs, notes = distinct_records(stored)
        self._key, self._stored = key, stored
        self._parts = split(key.trace_id, spans + logs, [note for note in notes if note.role.splits])

    def run_ids(self) -> set[bytes]:
        return {_run_id(part) for part in self._parts if part.records}

    def members(self) -> Iterator[Member]:
        by_id = map_reduce(self._stored, itemgetter(0))
        # A session may continue in one trace more than once.
        for run_id, parts in map_reduce(self._parts, _run_id).items():
            record_ids = sorted(facts.record_id for part in parts for facts in part.records)
            stored, kind = [row for record_id in record_ids for row in by_id[record_id]], _kind(parts[0])
            # The trace may have had a row before it was known to hold several runs.
            arrivals = first_arrivals(stored) + (first_arrivals(self._stored) if kind == "trace" else [])
            if arrivals:
                yield Member(
                    self._key.workspace,
                    run_id,
                    self._key.trace_id,
                    kind,
                    record_ids,
                    is_followed=parts[0].is_followed,
                    weight=weight_of(stored),
                    arrivals=arrivals,
                )
            if arrivals and (shared := sorted(facts.record_id for facts in parts[0].around)):
                weight = weight_of([row for record_id in shared for row in by_id[record_id]])
                place = self._key.workspace, run_id, self._key.trace_id
                yield Member(*place, "around", shared, weight=weight, arrivals=arrivals)

    def gaps(self, deleted_us: Mapping[bytes, int]) -> list[Facts]:
        """The gaps for the records that deleted runs still have. Takes each deletion's time by run id."""
        parts = (part for part in self._parts if _run_id(part) in deleted_us)
        return [gap for part in parts if (gap := _gap(part, deleted_us[_run_id(part)]))]


def gap_of(run_id: bytes, record_ids: Sequence[int]) -> Facts:
    return Facts(b"", 0, link=Link("gap", run_id, tuple(sorted(record_ids))))


def _run_id(part: Part) -> bytes:
    return part.link.run_id if part.link else part.own_id


def _kind(part: Part) -> MemberKind:
    if part.link and part.link.kind == "continues":
        return "continued"
    return "trace" if part.is_the_trace else "prompt"


def _gap(part: Part, deleted_us: int) -> Facts | None:
    """A prompt's gap says where it began, so that its neighbours remain as they are."""
    first = part.first or Facts(b"", part.last_call_start, role=Role(splits="by_span"))
    records = part.records
    end = max([deleted_us * 1000, *(facts.end for facts in records)])
    if part.link and part.link.kind == "gap" and (first.role.splits != "by_span" or not first.span_id):
        # A record from after the deletion is only hidden, since its own prompt may yet come.
        records, end = [facts for facts in records if facts.start <= first.end], first.end
    elif first.span_id and first.role.splits == "by_span":
        end = first.end
    elif first.role.splits == "by_turn" and part.is_followed:
        # Later turns must not fall into this gap if their mapping is removed.
        end = max((facts.end for facts in records), default=first.end)
    if not records:
        return None
    gap = gap_of(_run_id(part), [facts.record_id for facts in records])
    if _kind(part) != "continued":
        gap.span_id, gap.start, gap.duration = first.span_id, first.start, max(end - first.start, 0)
        gap.role = Role(splits=first.role.splits, begins=first.role.begins)
    return gap
