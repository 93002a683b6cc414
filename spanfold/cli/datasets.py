"""`spanfold datasets` and `spanfold replays`."""

from typing import Any

import click

from spanfold.cli.by_name import removal
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import (
    json_option,
    moment,
    output_option,
    plain,
    print_json,
    print_table,
    written_whole,
)
from spanfold.cli.traces import filter_options, with_filters
from spanfold.client import Client, segment
from spanfold.display.units import count, counted
from spanfold.errors import CommandError


@click.group()
def datasets() -> None:
    """Keep runs as examples. NAME is a dataset's name or id."""


@datasets.command()
@click.argument("name")
@click.argument("trace_ids", metavar="[RUN]...", nargs=-1)
@click.option("--description")
@filter_options
@with_client()
def create(client: Client, **options: Any) -> None:
    """Make a dataset of the given runs, or of those that match the filters."""
    made = client.api("POST", "/datasets", json=with_filters(options))
    click.echo(plain(f"Made {made['name']} ({made['id']}) with {counted(made['row_count'], 'rows')}."))


@datasets.command()
@click.argument("name")
@filter_options
@with_client()
def build(client: Client, name: str, **options: Any) -> None:
    """Make a new version, of the runs that match now."""
    _describe(client.api("POST", f"/datasets/{segment(name)}/build", json=with_filters(options)))


@datasets.command()
@click.argument("name")
@click.argument("trace_ids", metavar="RUN...", nargs=-1, required=True)
@with_client()
def add(client: Client, name: str, trace_ids: list[str]) -> None:
    """Make a new version that also has these runs."""
    _describe(client.api("POST", f"/datasets/{segment(name)}/rows", json={"trace_ids": trace_ids}))


@datasets.command("list")
@json_option
@with_client()
def list_datasets(client: Client, as_json: bool) -> None:
    """Show the datasets, the newest first."""
    reply = client.get("/datasets", limit=1000)
    if as_json:
        print_json(reply)
        return
    rows = [
        (each["id"], each["name"], count(each["row_count"]), each["version_count"])
        for each in reply["datasets"]
    ]
    print_table(("ID", "NAME", "ROWS", "VERSIONS"), rows)


@datasets.command()
@click.argument("name")
@click.option("--version", default="latest", show_default=True, help="Such as v2.")
@output_option
@with_client()
def export(client: Client, name: str, version: str, output: str) -> None:
    """Write chat JSON lines for fine-tuning, or Parquet to a .parquet file."""
    path = f"/datasets/{segment(name)}/versions/{segment(version)}"
    form = "parquet" if output.lower().endswith(".parquet") else "jsonl"
    lines = 0
    with (
        written_whole(output) as file,
        client.stream("GET", f"{path}/export", params={"format": form}) as response,
    ):
        for piece in response.iter_bytes():
            file.write(piece)
            lines += piece.count(b"\n")
    if form == "jsonl" and (left_out := client.get(f"{path}/rows", limit=1)["total"] - lines) > 0:
        click.echo(f"Left out {counted(left_out, 'rows')} with no question or no expected output.", err=True)


datasets.add_command(removal("/datasets", "Remove a dataset with all its versions."))


def _describe(built: dict[str, Any]) -> None:
    click.echo(f"v{built['version_number']} has {counted(built['row_count'], 'rows')}.")


@click.group()
def replays() -> None:
    """Batches of runs for `decimalai replay run` to make again."""


@replays.command("create")
@click.argument("agent")
@click.option("--limit", type=click.IntRange(1, 1000), default=100, show_default=True)
@with_client()
def create_batch(client: Client, agent: str, limit: int) -> None:
    """Make a batch of the latest runs that AGENT's active manifest has outdated, and print its id."""
    if not (prompts := client.get("/replay/export", agent_name=agent, limit=limit)["prompts"]):
        raise CommandError(f"no run of {agent} needs a replay")
    click.echo(
        client.api("POST", "/replay/batches", json={"trace_ids": [each["trace_id"] for each in prompts]})[
            "id"
        ]
    )


@replays.command("list")
@with_client()
def list_batches(client: Client) -> None:
    """Show the latest batches."""
    rows = [
        (
            each["id"],
            each["agent_name"],
            moment(each["created_at"]),
            *(each[f"{name}_tasks"] for name in ("total", "completed", "passed")),
        )
        for each in client.get("/replay/batches", limit=100)["batches"]
    ]
    print_table(("ID", "AGENT", "CREATED (UTC)", "TASKS", "DONE", "PASSED"), rows)
