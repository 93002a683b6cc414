"""`spanfold import`."""

from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO, cast

import click
from rich.markup import escape

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import plain, progress_bar
from spanfold.client import Client
from spanfold.server.runtime import keep_large_blocks_off_the_heap


@click.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--agent", metavar="NAME", help="The agent of the runs that name none.")
@with_client()
def import_files(client: Client, files: list[str], agent: str | None) -> int:
    """Import OTLP, RunTrace JSON, or an export of Spanfold, Langfuse, Phoenix, Tempo, Jaeger or Zipkin.

    A bad line is reported by number and the rest go in, with exit code 1. Importing a file again adds nothing
    twice. Files may be compressed with gzip or zstd, and - is standard input. Give all the files of
    another platform's export in one command, so that its traces, steps and scores are joined.
    """
    # Loaded here so that the other commands do not wait for the OTLP libraries.
    from spanfold.importer.sender import Sender

    keep_large_blocks_off_the_heap()
    with progress_bar() as progress:
        sender = Sender(client, agent, lambda problem: progress.console.out(plain(problem), highlight=False))
        for name in files:
            with cast(BinaryIO, click.open_file(name, "rb")) as raw:
                size = 0 if name == "-" else Path(name).stat().st_size
                watched: Any = progress.wrap_file(raw, size, description=escape(plain(name))) if size else raw
                with BufferedReader(watched) as file:
                    sender.send_file(name, file)
        sender.finish()
    click.echo(sender.summary())
    return 1 if sender.problems else 0
