"""The runs that were made for a dataset's rows, which their metadata names."""

from typing import Any

from spanfold.model.groupings import METADATA, Grouping
from spanfold.model.trace import PREVIEW_CHARS
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.ended import has_ended
from spanfold.storage.runs.filters import Selection, reading
from spanfold.storage.runs.groupings import bind, key_of

_MAX_PASSES = 200


class PassStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def passes(self, selection: Selection, pass_key: str, row_start: str) -> list[tuple[str, int, int]]:
        """Each pass's name, its runs, and the start of its last. The latest come first."""
        with reading(self._database, selection) as (client, condition, values):
            name = key_of(Grouping("runs", METADATA + pass_key), values)
            rows = client.query(
                f"SELECT {name} AS name, count(), max(started_us) AS last FROM runs FINAL WHERE {condition} "
                f"AND {_names_a_row(row_start, values)} AND notEmpty(name) GROUP BY name ORDER BY "
                f"last DESC LIMIT {_MAX_PASSES}",
                values,
            ).result_rows
        return [(name, count, last) for name, count, last in rows]

    def latest_by_row(self, selection: Selection, row_key: str, row_start: str) -> dict[str, dict[str, Any]]:
        """A child run may carry its parent's marks, so one with no parent goes first."""
        with reading(self._database, selection) as (client, condition, values):
            rows = client.query(
                f"SELECT {key_of(Grouping('runs', METADATA + row_key), values)} AS row, id, status, "
                "agent_name, eval_outcome, eval_score, score_marks, "
                "cost_usd, cost_partial, total_tokens, duration_ms, scores.name AS names, "
                "scores.value AS values, "
                f"scores.passed AS passed, leftUTF8(final_output, {PREVIEW_CHARS}) AS preview, "
                f"sipHash64(final_output) AS answer "
                f"FROM runs FINAL WHERE {condition} AND {has_ended(self._database.now_us())} "
                f"AND {_names_a_row(row_start, values)} "
                "ORDER BY empty(parent_trace_id) DESC, started_us DESC, id LIMIT 1 BY row",
                values,
            ).named_results()
            return {each["row"]: each for each in rows}


def _names_a_row(start: str, values: dict[str, Any]) -> str:
    return f"arrayExists(pair -> startsWith(pair, {bind(values, start)}), metadata)"
