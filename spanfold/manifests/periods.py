"""What one agent had in each period of its manifests, and where that really changed."""

from functools import cached_property, lru_cache
from typing import Any

from agentversion.diff import ManifestDiff

from spanfold.manifests.diff import Configuration, changes, configuration_after, diff
from spanfold.model.compat import Period, Yardstick


class PeriodHistory:
    """PeriodHistory are known by their place in the history."""

    def __init__(
        self, agent_name: str, periods: list[Period], declared: dict[str, list[dict[str, Any]]]
    ) -> None:
        self.agent_name = agent_name
        self.periods = periods
        self.timelines: dict[str | None, list[tuple[int, int]]] = {None: []}
        self._configurations: list[Configuration] = []
        for index, (since_ms, manifest_id, is_closed_world) in enumerate(self.periods):
            before = self._configurations[-1] if self._configurations else None
            self._configurations.append(
                configuration_after(before, manifest_id, declared[manifest_id], is_closed_world)
            )
            self.timelines[None].append((since_ms, index))
            # An imported run may name a manifest that is registered after it.
            own = self.timelines.setdefault(manifest_id, [])
            own.append((since_ms if own else 0, index))
        self.yardstick = lru_cache(maxsize=8)(self._yardstick)

    def last_of(self, manifest_id: str) -> int:
        return self.timelines[manifest_id][-1][1]

    def diff(self, old: int, new: int) -> ManifestDiff:
        return diff(self._configurations[old], self._configurations[new])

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
            if is_new or changes(self._configurations[index - 1], self._configurations[index]):
                starts.append(index)
        return starts

    def _yardstick(self, target: int) -> Yardstick:
        wanted = self._configurations[target]
        found = [
            [] if configuration.components == wanted.components else changes(configuration, wanted)
            for configuration in self._configurations
        ]
        return Yardstick(self.agent_name, wanted.manifest_id, self.periods, found, self.timelines)
