"""Commands that several groups have, each for one thing with a name."""

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import plain
from spanfold.client import Client, segment


def switch(path: str, enabled: bool) -> click.Command:
    state = "on" if enabled else "off"

    @click.command("enable" if enabled else "disable", help=f"Switch one {state}.")
    @click.argument("name")
    @with_client()
    def command(client: Client, name: str) -> None:
        client.api("PATCH", f"{path}/{segment(name)}", json={"enabled": enabled})
        click.echo(plain(f"{name} is {state}."))

    return command


def removal(path: str, help_text: str) -> click.Command:
    @click.command("remove", help=help_text)
    @click.argument("name")
    @with_client()
    def command(client: Client, name: str) -> None:
        client.api("DELETE", f"{path}/{segment(name)}")
        click.echo(plain(f"Removed {name}."))

    return command
