"""`spanfold alerts`."""

from typing import Any, get_args

import click

from spanfold.cli.by_name import removal, switch
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, one_line, plain, print_json, print_table
from spanfold.cli.traces import filter_options, with_filters
from spanfold.client import Client, segment
from spanfold.errors import CommandError
from spanfold.model.groupings import Unit


@click.group()
def alerts() -> None:
    """Be told when a measure crosses a threshold. NAME is an alert's name or id."""


@alerts.command()
@click.argument("name")
@click.argument("measure")
@click.option("--above", type=float, help="A rate is from 0 to 1.")
@click.option("--below", type=float)
@click.option("--window", "window_minutes", type=float, metavar="MINUTES", help="[default: 60]")
@click.option("--per", metavar="FIELD", help="Watch each of its values, such as user_id or agent_name.")
@click.option("--of", type=click.Choice(get_args(Unit)), help="[default: runs]")
@click.option("--min-count", type=int, help="Judge no rate, duration or score on fewer.  [default: 1]")
@click.option(
    "--to", "destinations", multiple=True, metavar="NAME", help="From `serve --alert-to`. May be repeated."
)
@filter_options
@with_client()
def add(client: Client, **options: Any) -> None:
    """Add an alert.

    MEASURE is such as error_rate, cost_usd, score.NAME, pass_rate.NAME, new_error or silence.
    """
    added = client.api("POST", "/alerts", json=with_filters(options))
    click.echo(plain(f"Added {added['name']} ({added['id']})."))
    if not added["destinations"]:
        click.echo("It has no --to, so it shows only in the history.", err=True)


@alerts.command("list")
@json_option
@with_client()
def list_alerts(client: Client, as_json: bool) -> None:
    """Show the alerts, and which are firing."""
    reply = client.get("/alerts")
    if as_json:
        print_json(reply)
        return
    rows = [
        (each["id"], each["name"], each["measure"], _state(each), ", ".join(each["destinations"]) or None)
        for each in reply["alerts"]
    ]
    print_table(("ID", "NAME", "MEASURE", "STATE", "TO"), rows)


@alerts.command()
@click.argument("name")
@with_client()
def test(client: Client, name: str) -> None:
    """Send a test message."""
    for each in client.api("POST", f"/alerts/{segment(name)}/test")["deliveries"]:
        if each["error"]:
            raise CommandError(f"{each['destination']}: {each['error']}")
        click.echo(f"Sent to {each['destination']}.")


@alerts.command()
@click.argument("name", required=False)
@with_client()
def history(client: Client, name: str | None) -> None:
    """Show what has fired and ended, the newest first."""
    rows = [
        (
            moment(event["created_at"]),
            event["title"],
            one_line(event["body"], 100),
            ", ".join(f"{each['destination']}: {each['status']}" for each in event["deliveries"]) or None,
        )
        for event in client.get("/alerts/history", alert_id=name, limit=100)["events"]
    ]
    print_table(("TIME (UTC)", "EVENT", "WHY", "DELIVERY"), rows)


alerts.add_command(switch("/alerts", enabled=True))
alerts.add_command(switch("/alerts", enabled=False))
alerts.add_command(removal("/alerts", "Remove an alert with its history."))


def _state(alert: dict[str, Any]) -> str:
    if not alert["enabled"] or alert["problem"]:
        return f"unknown: {alert['problem']}" if alert["enabled"] else "off"
    return one_line(f"firing {', '.join(alert['firing'].values())}", 80) if alert["firing"] else "ok"
