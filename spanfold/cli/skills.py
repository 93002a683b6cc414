"""`spanfold skills`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from spanfold.catalog.skill_shapes import MAX_SKILL_CHARS
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, one_line, plain, print_json, print_table
from spanfold.client import Client, segment
from spanfold.errors import CommandError

_OUTCOMES = {
    "created": "new",
    "pushed": "changed",
    "no_change": "unchanged",
    "reconciled_metadata": "new description",
}
_SKILLS_A_REQUEST = 200


@click.group()
def skills() -> None:
    """Tell Spanfold your skills, and see how they are used."""


@skills.command()
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--agent", metavar="NAME", help="Give them to this agent.  [default: new skills go to every agent]"
)
@with_client()
def sync(client: Client, folder: Path, agent: str | None) -> int:
    """Read each skill's SKILL.md under FOLDER. A changed body is a new version.

    A bad file is reported and the rest go in, with exit code 1.
    """
    # Loaded here so that the other commands do not wait for the YAML library.
    from spanfold.importer.skill_files import read_skill, skill_files

    files = [folder] if folder.is_file() else list(skill_files(folder))
    if not files:
        raise CommandError(f"there is no SKILL.md under {folder}")
    found: dict[str, tuple[Path, dict[str, Any]]] = {}
    failures, rows = [], []
    for file in files:
        try:
            skill = read_skill(file)
            first, same_name = found.setdefault(skill["name"], (file, skill))
            if same_name != skill:
                raise CommandError(f"{first} has the same name, and other content")
        except (CommandError, OSError) as error:
            failures.append(f"{file}: {error}")
    for batch in _batches(list(found.values())):
        report = client.api(
            "POST", "/skills/sync", json={"skills": [skill for _, skill in batch], "agent_name": agent}
        )
        for (file, _), action in zip(batch, report["actions"], strict=True):
            if action["error"]:
                failures.append(f"{file}: {action['error']}")
            else:
                rows.append((action["name"], f"v{action['version_number']}", _OUTCOMES[action["action"]]))
    if rows:
        print_table(("SKILL", "VERSION", ""), rows)
    for failure in failures:
        click.echo(plain(failure), err=True)
    return 1 if failures else 0


@skills.command("list")
@click.option("--agent", metavar="NAME", help="Only this agent's skills and runs.")
@json_option
@with_client()
def list_skills(client: Client, agent: str | None, as_json: bool) -> None:
    """Show each skill, and in how many runs it was offered, delivered and loaded."""
    usage = client.get("/skills/analytics/usage", agent_name=agent)
    if as_json:
        print_json(usage)
        return
    known = {skill["name"]: skill for skill in client.get("/skills")["skills"]}
    rows = []
    for used in usage["skills"]:
        skill = known.get(used["skill_name"])
        version = skill and f"v{skill['latest_version']['version_number']}"
        rows.append(
            (
                used["skill_name"],
                version,
                used["offered"],
                used["delivered"],
                used["loaded"],
                skill and one_line(skill["description"], 60),
            )
        )
    print_table(("SKILL", "VERSION", "OFFERED", "DELIVERED", "LOADED", "DESCRIPTION"), rows)


@skills.command()
@click.argument("name")
@click.option("--agent", metavar="NAME", help="Take it from this agent only.")
@with_client()
def remove(client: Client, name: str, agent: str | None) -> None:
    """Take a skill out of the menus. Past runs keep it."""
    client.api("DELETE", f"{f'/agents/{segment(agent)}' if agent else ''}/skills/{segment(name)}")
    click.echo(plain(f"Removed {name}{f' from {agent}' if agent else ''}."))


def _batches(found: list[tuple[Path, dict[str, Any]]]) -> Iterator[list[tuple[Path, dict[str, Any]]]]:
    batch: list[tuple[Path, dict[str, Any]]] = []
    size = 0
    for file, skill in found:
        # One character past the limit is enough for the server to name the file that is too long.
        skill["body_markdown"] = skill["body_markdown"][: MAX_SKILL_CHARS + 1]
        batch.append((file, skill))
        size += len(skill["body_markdown"])
        if size > MAX_SKILL_CHARS or len(batch) == _SKILLS_A_REQUEST:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
