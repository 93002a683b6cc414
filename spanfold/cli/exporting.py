"""`spanfold export`."""

from collections.abc import Iterator
from typing import Any

import click

from spanfold.cli.client import Client, with_client
from spanfold.cli.terminal import progress_bar, written_whole
from spanfold.cli.traces import filter_options, parameters
from spanfold.model.units import counted


@click.command()
@click.option(
    "--format",
    "form",
    type=click.Choice(["otlp", "runtrace", "parquet"]),
    help="[default: parquet for a .parquet file, else otlp]",
)
@click.option(
    "-o",
    "--output",
    default="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="[default: standard output]",
)
@click.option(
    "--genai", is_flag=True, help="In OTLP, add the current GenAI attributes to spans of any dialect."
)
@filter_options
@with_client()
def export(client: Client, form: str | None, output: str, genai: bool, **filters: Any) -> None:
    """Write the runs that the list would show as OTLP JSON lines, RunTrace JSON lines or Parquet.

    `spanfold import` reads each of them back.
    """
    form = form or ("parquet" if output.lower().endswith(".parquet") else "otlp")
    query = parameters(**filters) | {"format": "otlp" if form == "otlp" else "runtrace", "genai": genai}
    total = 0

    def lines() -> Iterator[bytes]:
        nonlocal total
        task, cursor = progress.add_task("Exporting", total=None), ""
        while cursor is not None:
            with client.stream("GET", "/export", params=query | {"cursor": cursor}) as response:
                yield from _split_lines(response.iter_bytes())
            total, cursor = int(response.headers["x-total-count"]), response.headers.get("x-next-cursor")
            progress.update(task, advance=100, total=total)

    with written_whole(output) as file, progress_bar() as progress:
        if form == "parquet":
            # Loaded here so that the other commands do not wait for Arrow.
            from spanfold.cli.parquet import write_parquet

            write_parquet(lines(), file)
        else:
            file.writelines(lines())
    click.echo(f"Exported {counted(total, 'runs')}.", err=True)


def _split_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """At line feeds only. httpx would also split at line separators that JSON leaves unescaped."""
    held: list[bytes] = []
    for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*held, end, b"\n"])
            held = []
        held.append(rest)
