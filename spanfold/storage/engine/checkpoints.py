"""The `positions` table: where each kind of background work goes on after a restart."""

import json
from functools import partial
from typing import Any

from spanfold.storage.engine.database import Database


class Checkpoints:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self, task: str) -> dict[str, Any] | None:
        body = self._database.recall(task, partial(self._stored, task))
        return json.loads(body) if body else None

    def tasks(self, prefix: str) -> list[str]:
        with self._database.writing() as client:
            query = (
                "SELECT DISTINCT task FROM positions WHERE startsWith(task, {prefix:String}) ORDER BY task"
            )
            return [task for (task,) in client.query(query, {"prefix": prefix}).result_rows]

    def save(self, task: str, body: dict[str, Any]) -> None:
        with self._database.writing() as client:
            client.command(
                "INSERT INTO positions (task, body) SELECT {task:String}, {body:String}",
                {"task": task, "body": (text := json.dumps(body))},
            )
        self._database.remember(task, text)

    def _stored(self, task: str) -> str | None:
        with self._database.writing() as client:
            query = "SELECT body FROM positions FINAL WHERE task = {task:String}"
            return next((body for (body,) in client.query(query, {"task": task}).result_rows), None)
