"""Output for a terminal. What users sent is shown as text, and never reaches it as a control sequence."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, TYPE_CHECKING, Any

import click
from rich.cells import cell_len

if TYPE_CHECKING:
    from rich.progress import Progress

# C0 and C1 controls, line separators, the marks that reorder text, and halves of a surrogate pair.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the API's reply.")
output_option = click.option(
    "-o",
    "--output",
    default="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="[default: standard output]",
)


def plain(value: object) -> str:
    return _CONTROLS.sub(lambda match: repr(match[0])[1:-1], str(value))


def one_line(value: object, width: int) -> str:
    text = " ".join(str(value or "").split())
    return plain(text if len(text) <= width else text[: width - 1] + "…")


def print_json(value: Any) -> None:
    lines = json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    click.echo("\n".join(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line) for line in lines))


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Nothing is wrapped or cut, so that an id can be copied and a row can be searched for."""
    cells = [list(header), *([plain("-" if cell is None else cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


def progress_bar() -> "Progress":
    """On standard error, and only if that is a terminal."""
    # Loaded here so that `spanfold serve` does not wait for it.
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    return Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal)


@contextmanager
def written_whole(name: str) -> Iterator[IO[bytes]]:
    """A file that appears under its name only once it is complete, for its owner alone; or a stream."""
    if name == "-" or (Path(name).exists() and not Path(name).is_file()):
        with click.open_file(name, "wb") as stream:
            yield stream
            stream.flush()
        return
    with NamedTemporaryFile(dir=Path(name).absolute().parent, prefix=".spanfold-", delete=False) as draft:
        try:
            yield draft.file
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).replace(name)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def moment(text: str | None) -> str | None:
    """In UTC, as the API gives it."""
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M:%S}" if text else None


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that the server's defaults hold."""
    return {name: value for name, value in options.items() if value is not None and value != ()}
