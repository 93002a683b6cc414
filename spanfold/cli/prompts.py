"""`spanfold prompts`."""

from typing import BinaryIO

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, one_line, plain, print_json, print_table
from spanfold.client import Client, segment
from spanfold.errors import CommandError
from spanfold.importer.text_files import read_text


@click.group()
def prompts() -> None:
    """Save an agent's prompts, and choose which is served."""


@prompts.command()
@click.argument("agent")
@click.argument("file", type=click.File("rb"))
@click.option("--label", help="A few words on what changed.")
@click.option("--draft", is_flag=True, help="Save it without serving it.")
@with_client()
def save(client: Client, agent: str, file: BinaryIO, label: str | None, draft: bool) -> None:
    """Save FILE, or standard input for -, as AGENT's next prompt version."""
    try:
        text = read_text(file.read()).strip()
    except CommandError as error:
        raise CommandError(f"{file.name} is {error}") from None
    if not text:
        raise CommandError(f"{file.name} is empty")
    body = {"system_prompt": text, "label": label or None, "draft": draft}
    saved = client.api("POST", f"/agents/{segment(agent)}/prompt/versions", json=body)
    click.echo(
        plain(f"This is v{saved['version_number']} of {agent}{'.' if draft else ', and is being served.'}")
    )


@prompts.command("list")
@click.argument("agent")
@json_option
@with_client()
def list_prompts(client: Client, agent: str, as_json: bool) -> None:
    """Show AGENT's versions, the newest first."""
    reply = client.get(f"/agents/{segment(agent)}/prompt/versions")
    if as_json:
        print_json(reply)
        return
    rows = [
        (
            f"v{each['version_number']}",
            "served" if each["version_number"] == reply["served_version"] else "",
            moment(each["created_at"]),
            each["label"],
            one_line(each["system_prompt"], 60),
        )
        for each in reply["versions"]
    ]
    print_table(("VERSION", "", "SAVED (UTC)", "LABEL", "TEXT"), rows)


def version_number(text: str) -> int:
    """As the list shows it, or bare."""
    return int(text.removeprefix("v"))


@prompts.command()
@click.argument("agent")
@click.argument("version", type=version_number)
@with_client()
def serve(client: Client, agent: str, version: int) -> None:
    """Serve one of AGENT's saved versions."""
    client.api("PUT", f"/agents/{segment(agent)}/prompt", json={"version": version})
    click.echo(plain(f"Serving v{version} of {agent}."))
