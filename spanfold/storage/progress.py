"""The `progress` table: where background work resumes after a crash."""

from spanfold.storage.database import Database


class Progress:
    """One task's position: it has dealt with every record that arrived before this time."""

    def __init__(self, database: Database, task: str) -> None:
        self._database = database
        self._task = task

    def load(self) -> int:
        with self._database.writing() as client:
            rows = client.query(
                "SELECT toUnixTimestamp64Micro(done_before) FROM progress FINAL WHERE task = {task:String}",
                {"task": self._task},
            ).result_rows
        return int(rows[0][0]) if rows else 0

    def save(self, micros: int) -> None:
        with self._database.writing() as client:
            client.command(
                "INSERT INTO progress SELECT {task:String}, fromUnixTimestamp64Micro({micros:Int64})",
                {"task": self._task, "micros": micros},
            )
