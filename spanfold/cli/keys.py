"""`spanfold keys`."""

from typing import Any, get_args

import click

from spanfold.access.shapes import Scope
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, print_json, print_table
from spanfold.client import Client, segment


@click.group()
def keys() -> None:
    """Create, list and revoke API keys. These need a key with the admin scope."""


@keys.command()
@click.option("--name", default="", help="What the key is for.")
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(get_args(Scope)),
    default=["agent", "read"],
    show_default=True,
    help="May be repeated. agent is ingest plus prompts and skills; admin is everything.",
)
@click.option(
    "--workspace",
    "workspaces",
    multiple=True,
    metavar="NAME",
    help="May be repeated, and a new name makes a workspace.  [default: your key's]",
)
@click.option(
    "--origin",
    "origins",
    multiple=True,
    metavar="URL",
    help="Only web pages from here may use it. May be repeated.",
)
@json_option
@with_client(workspace_option=False)
def create(client: Client, as_json: bool, **new: Any) -> None:
    """Make a key, and print it. It cannot be shown again."""
    key = client.api("POST", "/keys", json=new)
    if as_json:
        print_json(key)
        return
    click.echo(
        f"Made {key['id']} ({', '.join(key['scopes'])}) for {', '.join(key['workspaces'])}. "
        "It is shown only now:",
        err=True,
    )
    click.echo(key["key"])


@keys.command("list")
@json_option
@with_client(workspace_option=False)
def list_keys(client: Client, as_json: bool) -> None:
    """Show the keys that you manage, without their secrets."""
    reply = client.get("/keys")
    if as_json:
        print_json(reply)
        return
    print_table(
        ("ID", "NAME", "ENDS IN", "SCOPES", "WORKSPACES", "CREATED (UTC)", "REVOKED"),
        [
            (
                key["id"],
                key["name"] or None,
                key["hint"],
                ",".join(key["scopes"]),
                ",".join(key["workspaces"]),
                moment(key["created_at"]),
                moment(key["revoked_at"]),
            )
            for key in reply["keys"]
        ],
    )


@keys.command()
@click.argument("key_id")
@with_client(workspace_option=False)
def revoke(client: Client, key_id: str) -> None:
    """Stop a key from working. KEY_ID is its id in the list."""
    if not key_id.startswith("key_"):
        raise click.UsageError("give the key's id from `spanfold keys list`, which starts with key_")
    click.echo(f"Revoked {client.api('DELETE', f'/keys/{segment(key_id)}')['id']}.")
