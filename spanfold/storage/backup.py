"""A copy of the embedded store, made while it serves; and a new store from such a copy."""

import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp
from typing import IO

from spanfold.errors import CommandError, UnavailableError
from spanfold.storage.database import DATABASE, Database, first_line

# ClickHouse copies each table at a moment of its own. In this order, all that a position counts as done is in
# the copy, and so are the records of every run: a restored store is one that has crashed, and repairs itself.
_STEPS = (("versions", "progress", "positions"), ("runs",), ("records", "journal", "deletions"))
_FOLDER = "backups"
_PIECE_BYTES = 2**20


def stage_backup(database: Database) -> Path:
    """Returns a folder for `as_tar`."""
    (root := Path(database.place, _FOLDER)).mkdir(exist_ok=True)
    folder = Path(mkdtemp(dir=root))
    try:
        with database.apart() as client:
            for number, tables in enumerate(_STEPS):
                listed = ", ".join(f"TABLE {DATABASE}.{table}" for table in tables)
                client.command(f"BACKUP {listed} TO File('{folder.name}/{number}')")
        (folder / "tables.json").write_text(json.dumps(_STEPS))
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder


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
        with closing(Database.embedded(draft)) as database, database.writing() as client:
            for number in range(len(steps)):
                client.command(f"RESTORE ALL FROM File('copy/{number}')")
        shutil.rmtree(folder.parent)
        (draft / "clickhouse").rename(store)
    except (tarfile.TarError, FileNotFoundError, EOFError):
        raise CommandError("that is not a whole backup from `spanfold backup`") from None
    except UnavailableError as error:
        raise CommandError(f"the backup cannot be restored: {first_line(error.__cause__ or error)}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
