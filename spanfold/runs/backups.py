"""A copy of the embedded store, made while it serves."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from spanfold.errors import ConflictError
from spanfold.runs.deletion import Deletion
from spanfold.storage.engine.backup import as_tar, stage_backup
from spanfold.storage.engine.embedded import EmbeddedDatabase


class Archive(NamedTuple):
    tar: Iterator[bytes]
    discard: Callable[[], None]
    """Must be called, however much was read: the copy holds runs that may be deleted later."""


class Backups:
    def __init__(self, database: EmbeddedDatabase | None, deletion: Deletion) -> None:
        self._database = database
        self._deletion = deletion

    def archive(self) -> Archive:
        """The copy is made, and known to be whole, before this returns."""
        if not self._database:
            raise ConflictError("this store is on a ClickHouse server: back it up there")
        with self._deletion.purging:
            folder = stage_backup(self._database)
        return Archive(as_tar(folder), partial(shutil.rmtree, folder))
