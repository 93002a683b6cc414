"""A copy of the embedded store, made while it serves; and a new store from such a copy."""

import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from typing import IO
from xml.etree import ElementTree

from spanfold.errors import CommandError, DiskFullError, UnavailableError
from spanfold.storage.database import DATABASE, Database, first_line
from spanfold.storage.disk import Disk

# ClickHouse copies each table at a moment of its own. In this order, all that a position counts as done is in
# the copy, and so are the records of every run: a restored store is one that has crashed, and repairs itself.
_STEPS = (("versions", "progress", "positions"), ("runs",), ("records", "journal", "deletions"))
_FOLDER = "backups"
_PIECE_BYTES = 2**20


def stage_backup(database: Database, disk: Disk) -> Path:
    """Returns a folder for `as_tar`, once the copy in it is known to be whole."""
    (root := Path(database.place, _FOLDER)).mkdir(exist_ok=True)
    folder = Path(mkdtemp(dir=root))
    try:
        with database.apart() as client:
            size = "SELECT sum(bytes_on_disk) FROM system.parts WHERE database = currentDatabase() AND active"
            disk.check_room_for_a_copy(client.query(size).result_rows[0][0])
            for number, tables in enumerate(_STEPS):
                listed = ", ".join(f"TABLE {DATABASE}.{table}" for table in tables)
                client.command(f"BACKUP {listed} TO File('{folder.name}/{number}')")
                if cut := _first_cut_file(folder / str(number)):
                    raise DiskFullError(
                        f"the backup's copy of {cut} came out short: the store's disk is full, or that file "
                        "is damaged"
                    )
            (folder / "tables.json").write_text(json.dumps(_STEPS))
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder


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
    """Removes the folder afterwards. tarfile would write a whole file before any of it could be sent."""
    try:
        # The list of tables goes last, so that a copy which was cut short cannot be restored.
        for file in sorted(path for path in folder.rglob("*") if path.is_file()):
            member = tarfile.TarInfo(str(file.relative_to(folder)))
            member.size, member.mode = file.stat().st_size, 0o600
            yield member.tobuf()
            with file.open("rb") as content:
                yield from iter(lambda: content.read(_PIECE_BYTES), b"")
            yield bytes(-member.size % tarfile.BLOCKSIZE)
        yield bytes(tarfile.RECORDSIZE)
    finally:
        shutil.rmtree(folder)


def discard_staged(database: Database) -> None:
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
        with closing(Database.embedded(draft)) as database, database.writing() as client:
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
