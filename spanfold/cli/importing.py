"""`spanfold import`."""

import click

from spanfold.cli.client import Client, with_client


@click.command("import")
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, allow_dash=True)
)
@click.option("--agent", metavar="NAME", help="The agent of the runs that name none.")
@with_client()
def import_files(client: Client, files: list[str], agent: str | None) -> int:
    """Import OTLP JSON, OTLP protobuf, the Collector file exporter's output, RunTrace JSON or Parquet.

    A bad line is reported by number and the rest go in, with exit code 1. Importing a file again adds nothing
    twice. Files may be compressed with gzip or zstd, and - is standard input.
    """
    # Loaded here so that the other commands do not wait for the OTLP libraries.
    from spanfold.cli.import_sender import import_all

    return import_all(client, files, agent)
