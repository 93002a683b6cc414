"""`spanfold scores`."""

from typing import Any

import click

from spanfold.cli.by_name import removal
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import given, plain, print_table
from spanfold.client import Client, segment


@click.group()
def scores() -> None:
    """Say what the scores of a name mean."""


@scores.command()
@click.argument("name")
@click.option("--min", type=float, help="[default: 0]")
@click.option("--max", type=float, help="[default: 1]")
@click.option("--lower-is-better", "direction", flag_value="lower", default=None)
@click.option("--threshold", type=float, help="The worst value that passes.")
@click.option("--passing-label", "passing_labels", multiple=True, metavar="LABEL", help="May be repeated.")
@click.option("--failing-label", "failing_labels", multiple=True, metavar="LABEL", help="May be repeated.")
@click.option(
    "--not-in-verdict", "in_verdict", flag_value=False, default=True, help="Keep it out of verdicts."
)
@with_client()
def define(client: Client, name: str, **options: Any) -> None:
    """Define a score's range, direction and threshold. It holds for stored runs too."""
    definition = given(options)
    if definition == {"in_verdict": False}:
        # Taking a score out of the verdict says nothing against what it has meant so far.
        earlier = {each.pop("name"): each for each in client.get("/score-definitions")["definitions"]}
        definition = earlier.get(name, {}) | definition
    client.api("PUT", f"/score-definitions/{segment(name)}", json=definition)
    click.echo(plain(f"Defined {name}."))


@scores.command("list")
@with_client()
def list_definitions(client: Client) -> None:
    """Show the definitions."""
    rows = [
        (
            each["name"],
            f"{each['min']:g} to {each['max']:g}",
            each["direction"],
            each["threshold"],
            *(", ".join(each[labels]) or None for labels in ("passing_labels", "failing_labels")),
            "yes" if each["in_verdict"] else "no",
        )
        for each in client.get("/score-definitions")["definitions"]
    ]
    print_table(("NAME", "RANGE", "BETTER", "THRESHOLD", "PASSES", "FAILS", "IN THE VERDICT"), rows)


scores.add_command(removal("/score-definitions", "Remove a definition."))
