"""What one agent had in each period of its manifests, and where that really changed."""

from functools import cached_property, lru_cache
from typing import Any

from agentversion.diff import ManifestDiff

from spanfold.model.manifest import Yardstick
from spanfold.services.changes import Setup, changes, diff, setup_after
from spanfold.services.manifests import History


class Lineage:
    """Periods are known by their place in the history."""

    def __init__(self, history: History, declared: dict[str, list[dict[str, Any]]]) -> None:
        self.agent_name = history.active.agent_name
        self.periods = history.periods
        self.timelines: dict[str | None, list[tuple[int, int]]] = {None: []}
        self._setups: list[Setup] = []
        for index, (since_ms, manifest_id, is_closed_world) in enumerate(self.periods):
            before = self._setups[-1] if self._setups else None
            self._setups.append(setup_after(before, manifest_id, declared[manifest_id], is_closed_world))
            self.timelines[None].append((since_ms, index))
            # An imported run may name a manifest that is registered after it.
            own = self.timelines.setdefault(manifest_id, [])
            own.append((since_ms if own else 0, index))
        self.yardstick = lru_cache(maxsize=8)(self._yardstick)

    def diff(self, old: int, new: int) -> ManifestDiff:
        return diff(self._setups[old], self._setups[new])

    def superseded_ms(self, period: int) -> int | None:
        """A declared manifest stands through the implicit ones after it that change nothing."""
        following = self._era_of(period).stop if self.periods[period].is_closed_world else period + 1
        return self.periods[following].since_ms if following < len(self.periods) else None

    def transition(self, old: int | None, new: int | None) -> tuple[range, int] | None:
        """The periods whose runs are judged, and the one that they are judged against."""
        if new is None:
            new = self._era_of(len(self.periods) - 1).start or len(self.periods) - 1
        if old is None and not new:
            return None
        era = self._era_of(new - 1 if old is None else old)
        if new not in era:
            return era, new
        return (range(era.start, new) if old is None else range(old, old + 1)), new

    def _era_of(self, period: int) -> range:
        later = [start for start in self._era_starts if start > period]
        return range(
            max(start for start in self._era_starts if start <= period), min(later, default=len(self.periods))
        )

    @cached_property
    def _era_starts(self) -> list[int]:
        starts = [0]
        for index, period in enumerate(self.periods[1:], 1):
            # Each restart of an agent declares the same manifest again.
            is_new = period.is_closed_world and period.manifest_id != self.periods[starts[-1]].manifest_id
            if is_new or changes(self._setups[index - 1], self._setups[index]):
                starts.append(index)
        return starts

    def _yardstick(self, target: int) -> Yardstick:
        wanted = self._setups[target]
        found = [
            [] if setup.components == wanted.components else changes(setup, wanted) for setup in self._setups
        ]
        return Yardstick(self.agent_name, wanted.manifest_id, self.periods, found, self.timelines)
