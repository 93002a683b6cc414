"""The files of a store, and a small disk to keep one on."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.server import SPANFOLD, Server


def query(server, sql):
    """Runs SQL on the store of a server that is stopped, and returns the output."""
    script = "import sys, chdb; print(chdb.connect(sys.argv[1]).query(sys.argv[2]))"
    command = [sys.executable, "-c", script, server.data_dir / "clickhouse", sql]
    return subprocess.check_output(command, text=True).strip()


def files_holding(folder, noise):
    """`noise` is random bytes, which compression leaves as they are."""
    found = []
    for file in Path(folder).rglob("*"):
        with suppress(OSError):
            found += [file] if noise in file.read_bytes() else []
    return found


class OnASmallDisk(Server):
    def __init__(self, folder, megabytes):
        if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
            pytest.skip("mounting a small disk needs user namespaces")
        folder.mkdir()
        mount = f'mount -t tmpfs -o size={megabytes}m none "$0" && exec "$@"'
        super().__init__(folder, command=["unshare", "-rm", "sh", "-c", mount, folder, *SPANFOLD])

    @property
    def disk(self):
        return Path(f"/proc/{self.process.pid}/root{self.data_dir}")

    def fill(self, spare_bytes=0):
        """As another program would. Returns the file."""
        filler, space = self.disk / "filler", os.statvfs(self.disk)
        # The server may be saving its position at this moment, and take the last of the room itself.
        with suppress(OSError):
            filler.write_bytes(bytes(space.f_bavail * space.f_frsize - spare_bytes))
        return filler


def rows_holding(server, word):
    """How many rows hold the word, deleted or not. Stops the server."""
    server.stop()
    columns = {"records": "payload || facts", "chunks": "data", "texts": "text", "runs": "user_input"}
    words = {table: word.lower() if table == "texts" else word for table in columns}
    counts = (
        f"(SELECT countIf(position({column}, '{words[table]}') > 0) FROM spanfold.{table})"
        for table, column in columns.items()
    )
    return int(query(server, f"SELECT {' + '.join(counts)}")) + len(list(server.data_dir.glob("log/*")))


def stored_bytes(server):
    """Of the live parts of all tables. Stops the server."""
    server.stop()
    return int(query(server, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active"))
