"""A copy of the embedded store, made while it serves; and a new store from such a copy."""

import json
import logging
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from typing import IO
from xml.etree import ElementTree

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spanfold.errors import CommandError, ConflictError, DiskFullError, UnavailableError
from spanfold.storage.engine.database import DATABASE, first_line
from spanfold.storage.engine.embedded import EmbeddedDatabase

logger = logging.getLogger(__name__)

# ClickHouse copies each table at a different moment. In this order, the copy has all that a checkpoint counts
# as done, the records of every run and the chunks of every record. So a restored store is like one after a
# crash, and repairs itself.
_STEPS = (
    ("versions", "positions"),
    ("runs", "run_members"),
    ("records", "entities", "deletions", "deleted_records", "sources", "refusals"),
    ("chunks", "texts", "dataset_rows", "rewritten_records"),
)
_FOLDER = "backups"
# CHECKSUM_DOESNT_MATCH, NO_FILE_IN_DATA_PART, BAD_SIZE_OF_FILE_IN_DATA_PART and CORRUPTED_DATA.
_DAMAGED = (40, 226, 228, 246)
_PIECE_BYTES = 2**20


def stage_backup(database: EmbeddedDatabase) -> Path:
    """Returns a folder for `as_tar`, once the copy in it is known to be whole."""
    (root := Path(database.place, _FOLDER)).mkdir(exist_ok=True)
    folder = Path(mkdtemp(dir=root))
    try:
        with database.apart() as client:
            size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND active"
            database.disk.check_room_for_a_copy(client.query(size).result_rows[0][0])
        for number, tables in enumerate(_STEPS):
            with database.apart() as client:
                _copy(
                    client,
                    ", ".join(f"TABLE {DATABASE}.{table}" for table in tables),
                    f"{folder.name}/{number}",
                )
            if cut := _first_cut_file(folder / str(number)):
                raise DiskFullError(f"the backup's copy of {cut} came out short: the store's disk is full")
        (folder / "tables.json").write_text(json.dumps(_STEPS))
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder


def _copy(client: Client, tables: str, name: str) -> None:
    try:
        client.command(f"BACKUP {tables} TO File('{name}')")
    except DatabaseError as error:
        if error.code not in _DAMAGED:
            raise
        logger.error("could not make a backup: %s", first_line(error))
        raise ConflictError(
            "a file of the store is damaged, so no backup was made. The server's log names the file. "
            "Restart the server to have it set aside"
        ) from None


def _first_cut_file(copy: Path) -> str | None:
    """On a full disk ClickHouse reports a backup as made. Its own list says how long each file must be."""
    try:
        listed = ElementTree.parse(copy / ".backup").findall("contents/file")
    except (OSError, ElementTree.ParseError):
        return "its list of files"
    for entry in listed:
        # Files with equal content are stored once, and empty ones not at all.
        name, size = (
            entry.findtext("data_file") or entry.findtext("name") or "",
            int(entry.findtext("size") or 0),
        )
        if size and not ((copy / name).is_file() and (copy / name).stat().st_size == size):
            return name
    return None


def as_tar(folder: Path) -> Iterator[bytes]:
    """tarfile would write a whole file before any of it could be sent."""
    # The list of tables goes last, so that a copy which was cut short cannot be restored.
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        member = tarfile.TarInfo(str(file.relative_to(folder)))
        member.size, member.mode = file.stat().st_size, 0o600
        yield member.tobuf()
        with file.open("rb") as content:
            yield from iter(lambda: content.read(_PIECE_BYTES), b"")
        yield bytes(-member.size % tarfile.BLOCKSIZE)
    yield bytes(tarfile.RECORDSIZE)


def discard_staged(database: EmbeddedDatabase) -> None:
    """A crash may have left a copy, with runs that have been deleted since."""
    shutil.rmtree(Path(database.place, _FOLDER), ignore_errors=True)


def restore(archive: IO[bytes], data_dir: Path) -> None:
    """`data_dir` is locked. The store appears there whole, or not at all."""
    store, draft = data_dir / "clickhouse", data_dir / "restoring"
    if store.exists():
        raise CommandError(f"{data_dir} has a store already: restore into a new --data-dir")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        folder = draft / "clickhouse" / _FOLDER / "copy"
        with tarfile.open(fileobj=archive, mode="r|*") as members:
            members.extractall(folder, filter="data")
        steps = json.loads((folder / "tables.json").read_text())
        if any(_first_cut_file(folder / str(number)) for number in range(len(steps))):
            raise EOFError
        with closing(EmbeddedDatabase(draft)) as database, database.writing() as client:
            for number in range(len(steps)):
                client.command(f"RESTORE ALL FROM File('copy/{number}')")
        shutil.rmtree(folder.parent)
        (draft / "clickhouse").rename(store)
    except (tarfile.TarError, FileNotFoundError, EOFError, ValueError):
        raise CommandError("that is not a whole backup from `spanfold backup`") from None
    except UnavailableError as error:
        raise CommandError(f"the backup cannot be restored: {first_line(error.__cause__ or error)}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
