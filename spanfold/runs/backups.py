"""A copy of the embedded store, made while it serves."""

from collections.abc import Iterator

from spanfold.errors import ConflictError
from spanfold.storage.engine.backup import as_tar, stage_backup
from spanfold.storage.engine.database import Database
from spanfold.storage.engine.disk import Disk


class Backups:
    def __init__(self, database: Database, disk: Disk) -> None:
        self._database = database
        self._disk = disk

    def archive(self) -> Iterator[bytes]:
        """A tar file. The copy is made, and known to be whole, before this returns."""
        if self._database.is_shared:
            raise ConflictError("this store is on a ClickHouse server: back it up there")
        return as_tar(stage_backup(self._database, self._disk))
