"""`spanfold experiments` and `spanfold compare`."""

from typing import Any, get_args

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.prompts import version_number
from spanfold.cli.terminal import json_option, moment, plain, print_json, print_table
from spanfold.client import Client, segment
from spanfold.display.units import dollars, duration, percent
from spanfold.errors import CommandError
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


@click.command()
@click.argument("agent")
@click.option("--experiment", metavar="ID", help="Compare its arms, and not the prompt versions.")
@click.option("--source-type", metavar="TYPE", help="Only these runs.  [default: all but evaluation]")
@json_option
@with_client()
def compare(client: Client, agent: str, as_json: bool, **filters: str | None) -> None:
    """Compare AGENT's prompt versions, with a 95% interval on each rate."""
    reply = client.get(f"/agents/{segment(agent)}/comparison", **filters)
    if as_json:
        print_json(reply)
        return
    if not reply["cohorts"]:
        arms = f"in an arm of that experiment ({', '.join(get_args(Arm))})"
        raise CommandError(
            f"{agent} has no run {arms if filters['experiment'] else 'that records its prompt'}"
        )
    rows = [
        (
            each["label"],
            f"{each['trace_count']:,}",
            _estimate(each["error_rate"]),
            _estimate(each["pass_rate"]),
            None if each["avg_total_tokens"] is None else f"{each['avg_total_tokens']:,.0f}",
            dollars(each["avg_cost_usd"]),
            duration(each["p50_duration_ms"]),
            duration(each["p95_duration_ms"]),
        )
        for each in reply["cohorts"]
    ]
    print_table(("", "RUNS", "ERROR RATE", "PASS RATE", "TOKENS/RUN", "COST/RUN", "MEDIAN", "P95"), rows)


def _start(client: Client, agent: str, **settings: Any) -> None:
    started = client.api("POST", f"/agents/{segment(agent)}/experiments", json=settings)
    click.echo(plain(f"Started {started['id']}: {_subject(started)}."))


def _subject(experiment: dict[str, Any]) -> str:
    share = percent(experiment["share"])
    if experiment["skill_name"]:
        return f"{experiment['skill_name']} held out of {share}"
    return f"a is v{experiment['version_a']}, b is v{experiment['version_b']} for {share}"


def _estimate(rate: dict[str, float] | None) -> str | None:
    return f"{percent(rate['value'])} ({percent(rate['low'])} to {percent(rate['high'])})" if rate else None
