"""`spanfold export`."""

from collections.abc import Iterator
from typing import Any

import click
import msgspec

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import progress_bar, written_whole
from spanfold.cli.traces import filter_options, parameters
from spanfold.client import Client
from spanfold.display.units import counted


class _Line(msgspec.Struct, rename="camel"):
    """As much of an exported line, or of any part of an OTLP one, as tells which runs it is about."""

    id: str = ""
    trace_id: str = ""
    resource_spans: list["_Line"] = []
    resource_logs: list["_Line"] = []
    scope_spans: list["_Line"] = []
    scope_logs: list["_Line"] = []
    spans: list["_Line"] = []
    log_records: list["_Line"] = []

    def run_ids(self) -> set[str]:
        if own := self.id or self.trace_id:
            return {own}
        parts = self.resource_spans or self.resource_logs or self.scope_spans or self.scope_logs or self.spans
        return set().union(*(part.run_ids() for part in parts or self.log_records))


_decode_line = msgspec.json.Decoder(_Line).decode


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
    written = 0

    def lines() -> Iterator[bytes]:
        nonlocal written
        task, cursor = progress.add_task("Exporting", total=None), ""
        while cursor is not None:
            with client.stream("GET", "/export", params=query | {"cursor": cursor}) as response:
                ids: set[str] = set()
                for line in _split_lines(response.iter_bytes()):
                    ids |= _decode_line(line).run_ids()
                    yield line
            written += len(ids)
            total, cursor = int(response.headers["x-total-count"]), response.headers.get("x-next-cursor")
            progress.update(task, advance=100, total=total)

    with written_whole(output) as file, progress_bar() as progress:
        if form == "parquet":
            # Loaded here so that the other commands do not wait for Arrow.
            from spanfold.exporter.parquet import write_parquet

            write_parquet(lines(), file)
        else:
            file.writelines(lines())
    click.echo(f"Exported {counted(written, 'runs')}.", err=True)


def _split_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """At line feeds only. httpx would also split at line separators that JSON leaves unescaped."""
    held: list[bytes] = []
    for piece in pieces:
        *ends, rest = piece.split(b"\n")
        for end in ends:
            yield b"".join([*held, end, b"\n"])
            held = []
        held.append(rest)
