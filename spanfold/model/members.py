"""What a run is made of beside the records under its own id. All of it is derived, and can be made again."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from spanfold.model.record import Sighting, TraceKey

MemberKind = Literal["prompt", "trace", "continued", "around", "guest", "child"]
OF_A_SESSION: tuple[MemberKind, ...] = ("prompt", "trace", "continued", "around")
"""The kinds that come from splitting a session. The others come from comparing runs."""


class Member(NamedTuple):
    """Some records of the trace `source_id`, which belong to the run `run_id`.

    - `prompt`: they are one prompt of a session, and are the run.
    - `trace`: the same, but the run goes by the source's id. `run_id` is the id by which it is deleted.
    - `continued`: they are a session's events about a run that has a trace of its own.
    - `around`: they are the spans around several turns, which only say whose conversation the run is in.
    - `guest`: they tell of a call or a tool of the run once more, or score one of its calls.
    - `child`: there are no records. The source is a run of its own, which this run started.
    """

    workspace: str
    run_id: bytes
    source_id: bytes
    kind: MemberKind
    record_ids: Sequence[int] = ()
    span_ids: Sequence[bytes] = ()
    """For each of a guest's records, the run's span that it tells of."""
    is_followed: bool = False
    """The session has gone on to another prompt, so this one is over."""
    weight: int = 0
    """Of the records. It changes when one of them is mapped again."""
    arrivals: Sequence[int] = ()
    """Each first arrival that the records have had, since a run's row may have been filed under any."""
    is_current: bool = True
    """A member that has ended keeps its row, so that the versions of its two runs never fall."""
    version: int = 0

    @property
    def run(self) -> TraceKey:
        return TraceKey(self.workspace, self.run_id)

    @property
    def source(self) -> TraceKey:
        return TraceKey(self.workspace, self.source_id)


class Sighted(NamedTuple):
    """A run that was found by a key. Of a deleted run, this is all that stays."""

    sighting: Sighting
    services: Sequence[str]
    deleted_us: int
    """0 unless it was deleted."""
