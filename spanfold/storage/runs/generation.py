"""The store's generation, which rises whenever records have been taken away.

Of a run's rows, the one that was folded from the most records wins. After a removal the right row is folded
from fewer, so the generation counts first.
"""

from spanfold.storage.engine.checkpoints import Checkpoints
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.rows import DELETED_VERSION

_TASK = "generation"
# Above the weight in a row's version.
_SHIFT = 40


class Generation:
    def __init__(self, database: Database) -> None:
        self._checkpoints = Checkpoints(database)
        self._database = database

    def version_base(self) -> int:
        """What to add to the version of a row. Ask before reading the records that it is folded from."""
        return self._load() << _SHIFT

    def begin_next(self) -> None:
        # The rows have a say, in case the saved number was lost with a damaged part.
        with self._database.apart() as client:
            highest = client.query(
                f"SELECT max(version) FROM runs WHERE version != {DELETED_VERSION}"
            ).result_rows[0][0]
        number = max(self._load(), highest >> _SHIFT) + 1
        self._checkpoints.save(_TASK, {"number": number})

    def _load(self) -> int:
        return int((self._checkpoints.load(_TASK) or {}).get("number", 0))
