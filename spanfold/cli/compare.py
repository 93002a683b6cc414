"""`spanfold compare`."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import given, json_option, one_line, plain, print_json, print_table
from spanfold.cli.traces import filter_options, parameters
from spanfold.client import Client, segment
from spanfold.display.units import count, dollars, duration, measure_in_words, percent
from spanfold.errors import CommandError
from spanfold.model.experiment import Arm

# 1 is for a command that could not do its work.
_EXIT_CODES = {"passed": 0, "failed": 2, "too_few_runs": 3}
_ROWS_SHOWN = 20


@click.command()
@click.argument("agent", required=False)
@click.option("--before", metavar="NAME", help="A release, or with --dataset a pass over it.")
@click.option("--after", metavar="NAME")
@click.option("--dataset", metavar="NAME")
@click.option(
    "--fail-if",
    multiple=True,
    metavar="CONDITION",
    help="Such as 'error_rate>5%' or 'cost_per_run>+10%'. May be repeated.",
)
@click.option("--min-runs", type=int, help="On each side.  [default: 20, or all of a dataset]")
@click.option(
    "--wait", default=0.0, metavar="SECONDS", help="How long to wait for runs and scores that are missing."
)
@click.option("--experiment", metavar="ID", help="Compare its arms, and not the prompt versions.")
@click.option("--source-type", metavar="TYPE", help="Only these runs.  [default: all but evaluation]")
@filter_options
@json_option
@with_client()
def compare(client: Client, agent: str | None, wait: float, as_json: bool, **options: Any) -> None:
    """Compare two releases or two passes over a dataset. With only AGENT, compare its prompt versions.

    With --fail-if, the exit code is 0 for a pass, 2 if a condition holds, and 3 if it can't be decided.
    """
    sides = given({name: options.pop(name) for name in ("before", "after", "dataset", "fail_if", "min_runs")})
    query = given({name: options.pop(name) for name in ("experiment", "source_type")}) | parameters(**options)
    if agent and not sides:
        reply = client.get(f"/agents/{segment(agent)}/comparison", **query)
        if as_json:
            print_json(reply)
        else:
            _print_cohorts(reply["cohorts"], agent, "experiment" in query)
        return
    if not {"before", "after"} <= sides.keys():
        raise click.UsageError("give --before and --after, or only an agent")
    query |= sides | given({"agent_name": agent, "limit": None if as_json else _ROWS_SHOWN})
    deadline = time.monotonic() + wait
    while (reply := client.get("/comparison", **query))[
        "result"
    ] == "too_few_runs" and time.monotonic() < deadline:
        time.sleep(1)
    (print_json if as_json else _print_sides)(reply)
    if "fail_if" in sides:
        click.get_current_context().exit(_EXIT_CODES[reply["result"]])


def _print_sides(reply: dict[str, Any]) -> None:
    sides = reply["before"], reply["after"]
    names = dict.fromkeys(name for side in sides for name in side["measures"])
    rows = [(name, *(measure_in_words(name, side["measures"].get(name)) for side in sides)) for name in names]
    print_table(
        ("", *(plain(side["label"]) for side in sides)),
        [("runs", *(count(side["run_count"]) for side in sides)), *rows],
    )
    if reply["rows"]:
        click.echo()
        print_table(
            ("CHANGE", "INPUT", "SCORE", "COST", "DURATION", "WHY", "RUN"), [*map(_row, reply["rows"])]
        )
        click.echo(", ".join(f"{number:,} {change}" for change, number in reply["row_counts"].items()))
    if reply["notices"]:
        click.echo("\n" + "\n".join(map(plain, reply["notices"])))
    if reply["conditions"] or reply["result"] != "passed":
        click.echo("\n" + plain(reply["summary"]))


def _row(row: dict[str, Any]) -> tuple[object, ...]:
    def both(name: str, words: Callable[[Any], str | None]) -> str:
        return " → ".join((run and words(run[name])) or "-" for run in (row["before"], row["after"]))

    return (
        row["change"],
        one_line(row["input_preview"], 40) or None,
        both("eval_score", partial(measure_in_words, "score.")),
        both("cost_usd", dollars),
        both("duration_ms", duration),
        "; ".join(row["reasons"]) or None,
        (row["after"] or row["before"])["trace_id"][:8],
    )


def _print_cohorts(cohorts: list[dict[str, Any]], agent: str, is_experiment: bool) -> None:
    if not cohorts:
        arms = f"in an arm of that experiment ({', '.join(get_args(Arm))})"
        raise CommandError(f"{agent} has no run {arms if is_experiment else 'that records its prompt'}")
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
        for each in cohorts
    ]
    print_table(("", "RUNS", "ERROR RATE", "PASS RATE", "TOKENS/RUN", "COST/RUN", "MEDIAN", "P95"), rows)


def _estimate(rate: dict[str, float] | None) -> str | None:
    return f"{percent(rate['value'])} ({percent(rate['low'])} to {percent(rate['high'])})" if rate else None
