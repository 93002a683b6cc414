"""`spanfold sources`."""

from typing import Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, one_line, plain, print_json, print_table
from spanfold.client import Client
from spanfold.display.units import count


@click.command()
@json_option
@with_client()
def sources(client: Client, as_json: bool) -> None:
    """Show who sends to the workspace, what became of it, and what is missing."""
    reply = client.get("/sources")
    if as_json:
        print_json(reply)
        return
    if reply["sources"]:
        _print_sources(reply["sources"], client.url)
    else:
        click.echo("Nothing has arrived in this workspace. Check the sender's endpoint and key.")
    if reply["refused"]:
        click.echo("\nRequests that were refused in the last week:")
        header = ("LAST SENT (UTC)", "REQUESTS", "KEY", "FROM", "SENDER", "WHY")
        print_table(header, [_refusal_row(each) for each in reply["refused"]])
    if reply["remapping"]:
        click.echo(f"\n{reply['remapping']}")


def _refusal_row(refused: dict[str, Any]) -> tuple[str | None, ...]:
    when, sender = (
        moment(refused["last_sent_at"]),
        one_line(f"{refused['protocol']} {refused['user_agent']}", 60),
    )
    return when, count(refused["count"]), refused["key_name"], refused["address"], sender, refused["message"]


def _print_sources(senders: list[dict[str, Any]], url: str) -> None:
    rows, notes = [], []
    for source in senders:
        service, scope = one_line(source["service_name"], 60) or None, one_line(source["scope"], 80) or None
        counts = (source["records_stored"], source["records_in_runs"], source["runs"])
        rejected = sum(each["count"] for each in source["rejected"])
        rows.append((service, scope, moment(source["last_sent_at"]), *map(count, (*counts, rejected))))
        lines = [f"{each['count']:,} rejected: {each['message']}." for each in source["rejected"]]
        lines += [
            hint["message"] + (f" See them: {url}{hint['link']}" if hint["link"] else "")
            for hint in source["hints"]
        ]
        notes += (
            ["", f"{service or '-'}, {scope or '-'}:", *(f"  {plain(line)}" for line in lines)]
            if lines
            else []
        )
    print_table(("SERVICE", "SCOPE", "LAST SENT (UTC)", "STORED", "IN RUNS", "RUNS", "REJECTED"), rows)
    for line in notes:
        click.echo(line)
