"""`spanfold evaluators`."""

import json
import time
from typing import IO, Any

import click

from spanfold.cli.by_name import removal, switch
from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, one_line, plain, print_json, print_table, progress_bar
from spanfold.cli.traces import filter_options, with_filters
from spanfold.client import Client, segment
from spanfold.display.units import count, counted, dollars, percent
from spanfold.errors import CommandError
from spanfold.model.evaluation import PASSING_TROUBLE


@click.group()
def evaluators() -> None:
    """Score runs automatically, by rules or by a model. NAME is an evaluator's name or id."""


@evaluators.command()
@with_client()
def templates(client: Client) -> None:
    """Show what can be added."""
    rows = [(each["id"], each["description"]) for each in client.get("/evaluators/templates")["templates"]]
    print_table(("TEMPLATE", "WHAT PASSES"), rows)


@evaluators.command()
@click.argument("template_id", metavar="[TEMPLATE]", required=False)
@click.option("--name", help="The name of its scores.  [default: the template's]")
@click.option(
    "--rubric", "prompt_template", metavar="TEXT", help="For a judge of your own, with {input} and {output}."
)
@click.option("--threshold", type=float, help="The lowest score of a judge that passes.  [default: 0.5]")
@click.option("--label", "labels", multiple=True, help="One of the labels that a judge chooses from.")
@click.option("--failing-label", "failing_labels", multiple=True, help="One of those that fails a run.")
@click.option("--limit", type=float, help="For max_cost, max_duration and the loop rules.")
@click.option("--pattern", metavar="REGEX")
@click.option(
    "--must-not-match", "must_match", flag_value=False, default=True, help="Fail what the pattern matches."
)
@click.option("--schema", type=click.File("rb"), help="A JSON Schema, for valid_json.")
@click.option("--sample-rate", type=float, help="The share of the runs to score.  [default: 1]")
@click.option(
    "--daily-budget", "daily_budget_usd", type=float, metavar="DOLLARS", help="For this judge alone."
)
@click.option(
    "--try", "is_trial", is_flag=True, help="Show what it says of the latest runs, and add nothing."
)
@click.option("--off", "enabled", flag_value=False, default=True, help="Add it switched off.")
@filter_options
@with_client()
def add(client: Client, is_trial: bool, schema: IO[bytes] | None, **options: Any) -> None:
    """Add an evaluator. It scores the runs that match the filters and arrive from now on."""
    body = with_filters(options)
    if not body.keys() & {"template_id", "prompt_template"}:
        raise click.UsageError(
            "give a template from `spanfold evaluators templates`, or a --name and a --rubric"
        )
    if "template_id" not in body:
        body["eval_type"] = "llm_judge"
    try:
        body |= {"json_schema": json.load(schema)} if schema else {}
    except ValueError as error:
        raise CommandError(f"the --schema is not JSON: {error}") from None
    if is_trial:
        checks = client.api("POST", "/evaluators/try", json=body)["checks"]
        words = {True: "pass", False: "fail", None: "undecided"}
        rows = [
            (
                each["trace_id"],
                each["label"] or words[each["passed"]],
                each["score"],
                one_line(each["reasoning"], 200),
            )
            for each in checks
        ]
        print_table(("RUN", "RESULT", "SCORE", "REASON"), rows)
        return
    added = client.api("POST", "/evaluators", json=body)
    click.echo(plain(f"Added {added['name']} ({added['id']})."))
    if added["eval_type"] == "llm_judge" and not client.get("/judge")["judge"]:
        click.echo("It waits until a model is set up with `spanfold judge set`.", err=True)


@evaluators.command("list")
@json_option
@with_client()
def list_evaluators(client: Client, as_json: bool) -> None:
    """Show the evaluators, with their scores of the last 30 days."""
    reply = client.get("/evaluators")
    if as_json:
        print_json(reply)
        return
    rows = [
        (
            each["id"],
            each["name"],
            each["rule"] or each["eval_type"],
            "waiting" if each["problem"] else "on" if each["enabled"] else "off",
            *(count(each[state]) for state in ("passed", "failed", "undecided")),
            f"{percent(agreed['rate'])} of {agreed['compared']:,}"
            if (agreed := each["agreement"])["compared"]
            else None,
            dollars(each["spent_today_usd"] or None),
            each["problem"],
        )
        for each in reply["evaluators"]
    ]
    print_table(
        ("ID", "NAME", "KIND", "STATE", "PASSED", "FAILED", "UNDECIDED", "AGREES", "SPENT TODAY", "PROBLEM"),
        rows,
    )


@evaluators.command()
@click.argument("name")
@filter_options
@with_client()
def backfill(client: Client, name: str, **options: Any) -> None:
    """Score the stored runs. It goes on in the server if you stop waiting."""
    path = f"/evaluators/{segment(name)}"
    state = client.api("POST", f"{path}/backfill", json=with_filters(options))
    with progress_bar() as progress:
        task = progress.add_task("Scoring", total=state["total"])
        while not state["finished"]:
            time.sleep(0.5)
            report = client.get(path)
            problem = report["problem"]
            if (problem and PASSING_TROUBLE not in problem) or not (state := report["backfill"]):
                raise CommandError(problem or "it was stopped")
            progress.update(task, completed=state["done"], total=state["total"])
    click.echo(f"Scored {counted(state['done'], 'runs')}.")


evaluators.add_command(switch("/evaluators", enabled=True))
evaluators.add_command(switch("/evaluators", enabled=False))
evaluators.add_command(removal("/evaluators", "Remove an evaluator. Its scores stay."))
