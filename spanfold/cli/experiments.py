"""`spanfold experiments`."""

from typing import Any, get_args

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.prompts import version_number
from spanfold.cli.terminal import json_option, moment, plain, print_json, print_table
from spanfold.client import Client, segment
from spanfold.display.units import percent
from spanfold.model.experiment import Arm

_share_option = click.option(
    "--share", default=0.5, show_default=True, help="The part of the runs that is not the control."
)


@click.group()
def experiments() -> None:
    """Try two prompts against each other, or an agent without one of its skills."""


@experiments.command()
@click.argument("agent")
@click.option(
    "--a",
    "version_a",
    type=version_number,
    metavar="VERSION",
    help="[default: the served one, or the one before b]",
)
@click.option("--b", "version_b", type=version_number, metavar="VERSION", help="[default: the newest]")
@_share_option
@with_client()
def split(client: Client, agent: str, **settings: Any) -> None:
    """Split AGENT's runs between two prompt versions."""
    _start(client, agent, kind="prompt_split", **settings)


@experiments.command()
@click.argument("agent")
@click.argument("skill_name", metavar="SKILL")
@_share_option
@with_client()
def holdout(client: Client, agent: str, **settings: Any) -> None:
    """Withhold SKILL from some of AGENT's runs."""
    _start(client, agent, kind="skill_holdout", **settings)


@experiments.command()
@click.argument("experiment_id", metavar="ID")
@click.option(
    "--keep",
    type=click.Choice(get_args(Arm)),
    help="The arm that every run gets from now on.  [default: a, or with]",
)
@with_client()
def stop(client: Client, experiment_id: str, keep: str | None) -> None:
    """Stop an experiment. Its runs keep their arms."""
    stopped = client.api("POST", f"/experiments/{segment(experiment_id)}/stop", json={"keep": keep})
    click.echo(f"Stopped {stopped['id']}, keeping {keep or 'the control'}.")


@experiments.command("list")
@json_option
@with_client()
def list_experiments(client: Client, as_json: bool) -> None:
    """Show the experiments, the newest first."""
    reply = client.get("/experiments")
    if as_json:
        print_json(reply)
        return
    rows = [
        (
            each["id"],
            each["agent_name"],
            _subject(each),
            moment(each["started_at"]),
            moment(each["stopped_at"]),
        )
        for each in reply["experiments"]
    ]
    print_table(("ID", "AGENT", "WHAT", "STARTED (UTC)", "STOPPED"), rows)


def _start(client: Client, agent: str, **settings: Any) -> None:
    started = client.api("POST", f"/agents/{segment(agent)}/experiments", json=settings)
    click.echo(plain(f"Started {started['id']}: {_subject(started)}."))


def _subject(experiment: dict[str, Any]) -> str:
    share = percent(experiment["share"])
    if experiment["skill_name"]:
        return f"{experiment['skill_name']} held out of {share}"
    return f"a is v{experiment['version_a']}, b is v{experiment['version_b']} for {share}"
