"""Folds runs from records that are held in memory, as a trial of a mapping does."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from spanfold.fold.joins import joins_among
from spanfold.fold.members import Stored, changes, fold_alone, fold_runs, gather
from spanfold.fold.run import FoldedRun
from spanfold.fold.sessions import Session, is_a_session
from spanfold.model.members import OF_A_SESSION, Member
from spanfold.model.record import StoredFacts, TraceKey


class InMemory:
    """It stands where the store does. It has no list to search, so it compares every run with every other."""

    def __init__(self) -> None:
        self.facts: dict[TraceKey, list[StoredFacts]] = defaultdict(list)
        self.members: dict[tuple[object, ...], Member] = {}

    def derive_members(self) -> None:
        sessions = [Session(key, stored) for key, stored in self.facts.items() if is_a_session(stored)]
        self._replace(True, [member for session in sessions for member in session.members()])
        every = gather(self.facts, self.members_of(self._keys()), self)
        self._replace(False, joins_among([*filter(None, map(fold_alone, every))]))

    def runs(self) -> dict[TraceKey, FoldedRun]:
        return fold_runs(self._keys(), self)

    def facts_of(self, keys: Collection[TraceKey]) -> Stored:
        return {key: self.facts[key] for key in keys if key in self.facts}

    def some_facts_of(self, wanted: Mapping[TraceKey, Collection[int]]) -> Stored:
        return self.facts_of(wanted)

    def members_of(self, keys: Collection[TraceKey]) -> Mapping[TraceKey, Sequence[Member]]:
        found, wanted = defaultdict(list), set(keys)
        for member in self.members.values():
            for end in {member.run, member.source} & wanted:
                found[end].append(member)
        return found

    def _keys(self) -> list[TraceKey]:
        return [*self.facts, *{member.run for member in self.members.values()} - self.facts.keys()]

    def _replace(self, of_sessions: bool, members: list[Member]) -> None:
        before = [each for each in self.members.values() if (each.kind in OF_A_SESSION) == of_sessions]
        self.members |= {member[:4]: member for member in changes(before, members)}
