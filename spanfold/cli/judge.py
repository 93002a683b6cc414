"""`spanfold judge`."""

import sys
from typing import Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import given, plain, print_table
from spanfold.client import Client
from spanfold.display.units import dollars
from spanfold.model.provider import PROVIDERS


@click.group()
def judge() -> None:
    """The model that a workspace's judges use."""


@judge.command("set")
@click.argument("provider", type=click.Choice(list(PROVIDERS)))
@click.argument("model")
@click.option(
    "--daily-budget",
    "daily_budget_usd",
    type=float,
    metavar="DOLLARS",
    help="For all judges.  [default: as it was, or 1]",
)
@click.option(
    "--input-price", type=float, metavar="DOLLARS", help="For a million tokens, if no price is known."
)
@click.option("--output-price", type=float, metavar="DOLLARS")
@click.option(
    "--max-tokens", type=int, help="Of an answer, reasoning included.  [default: as it was, or 1024]"
)
@with_client()
def set_judge(client: Client, **options: Any) -> None:
    """Set the model. Its key is read from standard input, and an empty line keeps the one that is set."""
    key = (
        click.prompt("The provider's key", "", hide_input=True, show_default=False)
        if sys.stdin.isatty()
        else sys.stdin.readline()
    )
    _describe(client.api("PUT", "/judge", json=given(options | {"api_key": key.strip() or None})))


@judge.command()
@with_client()
def show(client: Client) -> None:
    """Show the model, and what was spent each day."""
    _describe(report := client.get("/judge"))
    if report["spent_by_day"]:
        print_table(
            ("DAY (UTC)", "SPENT"), [(day, dollars(spent)) for day, spent in report["spent_by_day"].items()]
        )


@judge.command()
@with_client()
def remove(client: Client) -> None:
    """Remove the model and its key. No more content is sent."""
    client.api("DELETE", "/judge")
    click.echo("Removed the judge's model and key.")


def _describe(report: dict[str, Any]) -> None:
    if not (settings := report["judge"]):
        click.echo("No model is set up, so judges send nothing.")
        return
    spent = f"{dollars(report['spent_today_usd'])} of today's {dollars(settings['daily_budget_usd'])}"
    click.echo(
        plain(f"Judges use {settings['model']} at {PROVIDERS[settings['provider']]}, and have spent {spent}.")
    )
