"""Helps a person through the list: values to filter by, why a run is there, and what is hidden."""

from typing import Any, Literal, get_args, get_origin

from spanfold.errors import InvalidError
from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Grouping
from spanfold.model.search import text_form
from spanfold.model.trace import FIELD_FILTERS, RunSummary
from spanfold.runs.reading import Runs
from spanfold.storage.runs.browsing import BrowsingStore

SUGGESTED = (
    *(name for name, each in FIELD_FILTERS.items() if each.match in ("equals", "has", "has_all", "has_pair")),
    "service_name",
    "scope_name",
    "child_agent_name",
)


class Browsing:
    def __init__(self, runs: Runs, store: BrowsingStore) -> None:
        self._runs = runs
        self._store = store

    def suggestions(self, workspace: str, name: str, limit: int = 100) -> list[str]:
        """For one of the list's filters: all that it takes if that is few, or else the commonest in use."""
        if (field := RunFilters.model_fields.get(name)) and (choices := _choices(field.annotation)):
            return choices
        return self._store.common_values(workspace, name, limit) if name in SUGGESTED else []

    def latest_values(self, workspace: str, field: str) -> list[str]:
        """Of a field of runs, those that appeared last first."""
        try:
            return self._store.latest_values(workspace, Grouping.read(field), 100)
        except ValueError as error:
            raise InvalidError(str(error), "query", "field") from None

    def metadata_keys(self, workspace: str) -> list[str]:
        return sorted(
            {pair.partition("=")[0] for pair in self._store.common_values(workspace, "metadata", 2000)}
        )[:100]

    def score_names(self, workspace: str) -> list[str]:
        return sorted(name for name in self._store.common_values(workspace, "score", 100) if "=" not in name)

    def hidden_fixtures(self, workspace: str, filters: RunFilters) -> list[str]:
        """A few of the agents whose runs `include_fixtures=false` leaves out."""
        if not filters.hides_fixtures:
            return []
        return self._store.fixtures(self._runs.select(workspace, filters.but(include_fixtures=True)), 4)

    def failures(self, workspace: str, runs: list[RunSummary]) -> dict[str, str]:
        """By id, what went wrong in each run that failed or was degraded."""
        untold = [run for run in runs if run.status != "success" and not run.error_message]
        return (self._store.failures(workspace, untold) if untold else {}) | {
            run.id: run.error_message for run in runs if run.error_message
        }

    def matches(
        self, workspace: str, runs: list[RunSummary], texts: list[str]
    ) -> dict[str, tuple[str, str, str]]:
        """By id, what comes before a match, the match, and what follows it."""
        found: dict[str, tuple[str, str, str]] = {}
        for text in texts:
            if left := [run for run in runs if run.id not in found]:
                pieces = self._store.matches(workspace, left, text)
                found |= {
                    run_id: piece.partition(text_form(text))
                    for run_id, piece in pieces.items()
                    if text.strip()
                }
        return found


def _choices(hint: Any) -> list[str]:
    if hint is bool:
        return ["true", "false"]
    return (
        [*get_args(hint)]
        if get_origin(hint) is Literal
        else [each for inner in get_args(hint) for each in _choices(inner)]
    )
