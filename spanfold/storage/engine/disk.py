"""Keeps room on the embedded store's disk, so that deleting still works when nothing more can be stored."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Lock
from typing import IO

from spanfold.errors import DiskFullError

logger = logging.getLogger(__name__)

_MAX_BALLAST_BYTES = 64 * 2**20
# ClickHouse rewrites a part only when the disk has a tenth more than its size free.
_ROOM_FOR_A_REWRITE = 1.2


class Disk:
    """A ClickHouse server's disk is not ours to see, so there every check passes."""

    problem: str | None = None
    """Set while records are refused."""

    def measure(self) -> None:
        """Call every few seconds."""

    def check_room_for(self, size: int) -> None:
        """Raises DiskFullError if storing that many bytes would use up the room that deleting needs."""

    def check_room_for_a_copy(self, size: int) -> None:
        """Raises DiskFullError if a backup of that size would."""

    def check_room_to_rewrite(self, part_bytes: int) -> None:
        """Raises DiskFullError if ClickHouse would wait for room to rewrite a part of that size."""

    def make_room_to_delete(self) -> None:
        """Gives up the reserve, if the disk is full."""

    def close(self) -> None:
        """Gives up the reserve."""


class LocalDisk(Disk):
    def __init__(self, folder: Path, largest_part: Callable[[], int]) -> None:
        self._folder, self._measure_the_largest_part = folder, largest_part
        self._largest_part = 0
        self._ballast: IO[bytes] | None = None
        self._lock = Lock()
        self._ballast_bytes = min(shutil.disk_usage(folder).total // 16, _MAX_BALLAST_BYTES)
        self.measure()

    def measure(self) -> None:
        self._largest_part = self._measure_the_largest_part()
        self._take_ballast()
        problem = self._lack_of_room(0)
        if problem and not self.problem:
            logger.error("records are refused, because %s", problem)
        self.problem = problem

    def check_room_for(self, size: int) -> None:
        if problem := self._lack_of_room(size):
            raise DiskFullError(problem)

    def check_room_for_a_copy(self, size: int) -> None:
        if (free := self._free()) < (needed := size + 2 * self._ballast_bytes):
            raise DiskFullError(
                f"the store's disk is too full for a backup, which is put together there: {_megabytes(free)} "
                f"are free, and it takes {_megabytes(needed)}"
            )

    def make_room_to_delete(self) -> None:
        with self._lock:
            if self._ballast and self._lack_of_room(0):
                self._ballast.close()
                self._ballast = None

    def check_room_to_rewrite(self, part_bytes: int) -> None:
        if (free := self._free()) < (needed := part_bytes * _ROOM_FOR_A_REWRITE):
            raise DiskFullError(
                f"the store's disk is too full to purge: {_megabytes(free)} are free, and rewriting the next "
                f"part takes {_megabytes(needed)}. Free some space on it"
            )

    def close(self) -> None:
        if self._ballast:
            self._ballast.close()

    def _lack_of_room(self, size: int) -> str | None:
        # An insert is on the disk twice for a moment: staged, and as a part.
        if (free := self._free()) >= (needed := self._reserve() + 2 * size):
            return None
        return (
            f"the store's disk is full: {_megabytes(free)} are free, and this needs {_megabytes(needed)} so "
            "that runs can still be deleted. Free some space, or delete runs and purge"
        )

    def _take_ballast(self) -> None:
        """Holds some room in a file with no name, in case another program fills the disk."""
        with self._lock, suppress(OSError):
            has_room = self._free() > self._reserve() + 2 * self._ballast_bytes
            if not self._ballast and has_room and hasattr(os, "posix_fallocate"):
                self._ballast = TemporaryFile(dir=self._folder)  # noqa: SIM115
                os.posix_fallocate(self._ballast.fileno(), 0, self._ballast_bytes)

    def _reserve(self) -> float:
        return 2 * self._ballast_bytes + self._largest_part * _ROOM_FOR_A_REWRITE

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free


def _megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
