"""`spanfold mappings`."""

import time
from typing import IO, Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, one_line, plain, print_json, print_table, progress_bar
from spanfold.client import Client, segment
from spanfold.display.trials import totals_side_by_side
from spanfold.display.units import count, counted, dollars
from spanfold.errors import CommandError
from spanfold.importer.text_files import read_text

_POLL_SECONDS = 0.2
_file_argument = click.argument("file", type=click.File("rb"))
_name_option = click.option("--name", help="[default: the file's `name`, or else its `match.service`]")
_wait_option = click.option("--no-wait", is_flag=True, help="Do not wait until stored runs have followed.")


@click.group()
def mappings() -> None:
    """Say how a service's own spans are to be read."""


@mappings.command()
@click.option("--service", required=True, help="Its name, as `spanfold sources` lists it.")
@with_client()
def suggest(client: Client, service: str) -> None:
    """Print a draft of a mapping, made from the service's stored spans."""
    _print_text(client.get("/mappings/suggest", service=service)["text"])


@mappings.command("try")
@_file_argument
@_name_option
@click.option("--limit", default=20, show_default=True, help="How many of the latest runs to try it on.")
@json_option
@with_client()
def try_out(client: Client, file: IO[bytes], name: str | None, limit: int, as_json: bool) -> None:
    """Show the latest runs before and after the mapping in FILE. Nothing is stored."""
    body = {"text": read_text(file.read()), "name": name, "limit": limit}
    trial = client.api("POST", "/mappings/try", json=body)
    if as_json:
        print_json(trial)
        return
    for side in ("before", "after"):
        click.echo(f"{side.capitalize()}:" + ("" if trial[side]["runs"] else " no runs."))
        if trial[side]["runs"]:
            header = ("ID", "AGENT", "STATUS", "CALLS", "TOOLS", "TOKENS", "COST", "INPUT", "DOUBTS")
            print_table(header, [_run_row(run) for run in trial[side]["runs"]])
        click.echo()
    print_table(
        ("", "BEFORE", "AFTER"), totals_side_by_side(trial["before"]["totals"], trial["after"]["totals"])
    )
    for warning in trial["warnings"]:
        click.echo(plain(f"Warning: {warning}"))


@mappings.command("set")
@_file_argument
@_name_option
@_wait_option
@with_client()
def set_mapping(client: Client, file: IO[bytes], name: str | None, no_wait: bool) -> None:
    """Read new and stored records by the mapping in FILE. It replaces one of the same name."""
    mapping = client.api("POST", "/mappings", json={"text": read_text(file.read()), "name": name})
    click.echo(plain(f"Set {mapping['name']}, with {counted(mapping['rule_count'], 'rules')}."))
    _follow(client, no_wait)


@mappings.command("list")
@json_option
@with_client()
def list_mappings(client: Client, as_json: bool) -> None:
    """List the mappings, in the order in which they apply."""
    reply = client.get("/mappings")
    if as_json:
        print_json(reply)
    elif rows := [
        (each["name"], each["rule_count"], moment(each["updated_at"])) for each in reply["mappings"]
    ]:
        print_table(("NAME", "RULES", "SET (UTC)"), rows)
    else:
        click.echo("No mappings. `spanfold mappings suggest` drafts one.")


@mappings.command()
@click.argument("name")
@with_client()
def show(client: Client, name: str) -> None:
    """Print a mapping's text."""
    texts = {each["name"]: each["text"] for each in client.get("/mappings")["mappings"]}
    if name not in texts:
        raise CommandError("no mapping has that name")
    _print_text(texts[name])


@mappings.command()
@click.argument("name")
@_wait_option
@with_client()
def remove(client: Client, name: str, no_wait: bool) -> None:
    """Remove a mapping. Stored runs become what they would be without it."""
    client.api("DELETE", f"/mappings/{segment(name)}")
    click.echo(plain(f"Removed {name}."))
    _follow(client, no_wait)


def _follow(client: Client, no_wait: bool) -> None:
    if no_wait:
        click.echo("Stored runs follow in the background.")
        return
    with progress_bar() as progress:
        task = progress.add_task("Reading stored records again", total=None)
        while applying := client.get("/mappings")["applying"]:
            progress.update(task, completed=applying["done"], total=applying["total"])
            time.sleep(_POLL_SECONDS)
    click.echo("Stored runs have followed.")


def _print_text(text: str) -> None:
    for line in text.splitlines():
        click.echo("\t".join(map(plain, line.split("\t"))))


def _run_row(run: dict[str, Any]) -> tuple[object, ...]:
    return (
        run["id"][:8],
        one_line(run["agent_name"], 30) or None,
        run["status"],
        run["llm_call_count"],
        one_line(", ".join(run["tool_names"]), 40) or None,
        count(run["total_tokens"]),
        dollars(run["cost_usd"]),
        one_line(run["user_input"], 40) or None,
        ", ".join(run["doubts"]) or None,
    )
