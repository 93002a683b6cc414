"""`spanfold export`."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import output_option, progress_bar, written_whole
from spanfold.cli.traces import filter_options, parameters
from spanfold.client import Client
from spanfold.display.units import counted
from spanfold.server.runtime import keep_large_blocks_off_the_heap


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["otlp", "runtrace", "parquet"]),
    help="[default: parquet for a .parquet file, else otlp]",
)
@output_option
@click.option(
    "--genai", is_flag=True, help="In OTLP, add the current GenAI attributes to spans of any dialect."
)
@click.option(
    "--of",
    "table",
    type=click.Choice(["runs", "calls", "tools"]),
    default="runs",
    help="Calls and tools give a flat Parquet table, without content.",
)
@filter_options
@with_client()
def export(client: Client, form: str | None, output: str, genai: bool, table: str, **filters: Any) -> None:
    """Write the runs that the list would show as OTLP JSON lines, RunTrace JSON lines or Parquet.

    `spanfold import` reads the runs back.
    """
    form = form or ("parquet" if output.lower().endswith(".parquet") or table != "runs" else "otlp")
    if table != "runs" and form != "parquet":
        raise click.UsageError(f"--of {table} is written as Parquet: leave out --format")
    asked_for = table if table != "runs" else "otlp" if form == "otlp" else "runtrace"
    query = parameters(**filters) | {"format": asked_for, "genai": genai}
    written = 0

    def pieces() -> Iterator[bytes]:
        nonlocal written
        task, cursor = progress.add_task("Exporting", total=None), ""
        while cursor is not None:
            with client.stream("GET", "/export", params=query | {"cursor": cursor}) as response:
                for piece in response.iter_bytes():
                    written += piece.count(b"\n")
                    yield piece
            total, cursor = int(response.headers["x-total-count"]), response.headers.get("x-next-cursor")
            progress.update(task, advance=100, total=total)
        if form == "otlp":
            # There, neither a line nor a trace is one run.
            written = total

    with written_whole(output) as file, progress_bar() as progress:
        if form == "parquet":
            # Loaded here so that the other commands do not wait for Arrow.
            from spanfold.exporter.parquet import write_flat_parquet, write_parquet

            keep_large_blocks_off_the_heap()
            (write_parquet if table == "runs" else partial(write_flat_parquet, table))(pieces(), file)
        else:
            file.writelines(pieces())
    click.echo(f"Exported {counted(written, 'tool steps' if table == 'tools' else table)}.", err=True)
