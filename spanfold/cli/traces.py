"""`spanfold traces`."""

import json
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any, get_args

import click
from pydantic import TypeAdapter

from spanfold.cli.connecting import with_client
from spanfold.cli.run_diff import diff
from spanfold.cli.run_tree import run_lines
from spanfold.cli.terminal import given, json_option, moment, one_line, print_json, print_table
from spanfold.client import Client, segment
from spanfold.display.status import status_of
from spanfold.display.units import cost, count, duration
from spanfold.model.filters import is_a_list
from spanfold.model.query import Sort
from spanfold.model.trace import FIELD_FILTERS, RunTrace

_MAX_SCORES = 6
_FILTERS = (
    *(
        (each.flag, name, "KEY=VALUE" if each.match == "has_pair" else "VALUE", each.help)
        for name, each in FIELD_FILTERS.items()
        if each.flag
    ),
    ("--verdict", "eval_verdict", "VERDICT", "Such as pass, fail or unevaluated."),
    ("--where", "where", "CLAUSE", "Such as score.NAME=fail, score.NAME<0.5 or calls.provider=openai."),
    ("--search", "search", "TEXT", "In the input, the output or the agent's name."),
    ("--text", "text", "TEXT", "In any message, tool argument, tool result or error."),
    ("--since", "started_at_from", "TIME", "Started then or later, in ISO 8601."),
    ("--until", "started_at_to", "TIME", "Started then or earlier. A date includes that whole day."),
)


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    more = click.option(
        "--filter", "more", multiple=True, metavar="NAME=VALUE", help="Any other parameter of the list."
    )
    command = more(command)
    for flag, name, metavar, text in reversed(_FILTERS):
        command = click.option(flag, name, multiple=True, metavar=metavar, help=text)(command)
    return command


def parameters(more: list[str], **filters: list[str]) -> dict[str, Any]:
    """An option that is given several times means any of its values."""
    given = {name: list(values) for name, values in filters.items() if values}
    for pair in more:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.UsageError(f"bad --filter {pair!r}: write it as NAME=VALUE")
        given.setdefault(name, []).append(value)
    return given


def with_filters(options: dict[str, Any]) -> dict[str, Any]:
    """A request's body from a command's options, of which the list's filters go under `filters`."""
    chosen = parameters(**{name: options.pop(name) for name in ("more", *(name for _, name, *_ in _FILTERS))})
    filters = {name: values if is_a_list(name) else values[-1] for name, values in chosen.items()}
    return given(options) | ({"filters": filters} if filters else {})


@click.group(commands=[diff])
def traces() -> None:
    """List runs, show one, and compare two."""


@traces.command("list")
@filter_options
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@click.option(
    "--sort",
    type=click.Choice(get_args(Sort)),
    metavar="FIELD",
    help="Such as -cost_usd.  [default: -created_at]",
)
@json_option
@with_client()
def list_traces(client: Client, limit: int, sort: str | None, as_json: bool, **filters: Any) -> None:
    """List runs, the newest first."""
    query = parameters(**filters) | ({"sort": sort} if sort else {})
    page = client.api("GET", "/traces", params=query | {"limit": min(limit, 100)})
    while page["next_cursor"] and (wanted := limit - len(page["traces"])):
        rest = {"limit": min(wanted, 100), "offset": 0, "cursor": page["next_cursor"]}
        following = client.api("GET", "/traces", params=query | rest)
        page |= {
            "traces": page["traces"] + following["traces"],
            "next_cursor": following["next_cursor"],
            "limit": limit,
        }
    if as_json:
        print_json(page)
        return
    if page["traces"]:
        header = ("ID", "STARTED (UTC)", "AGENT", "STATUS", "VERDICT", "TOKENS", "COST", "DURATION")
        scores = sorted({name for run in page["traces"] for name in run["scores"]})[:_MAX_SCORES]
        print_table(
            [*header, *(one_line(name, 24).upper() for name in scores), "INPUT"],
            [_row(run, scores) for run in page["traces"]],
        )
    total = f"{page['total']:,}" if page["total_is_exact"] else f"at least {page['total']:,}"
    click.echo(f"{len(page['traces']):,} of {total} runs", err=True)


@traces.command()
@click.argument("trace_id")
@json_option
@with_client()
def show(client: Client, trace_id: str, as_json: bool) -> None:
    """Show one run as a tree. The first 8 digits of its id will do."""
    path = f"/traces/{segment(trace_id)}"
    with client.stream("GET", path) as response:
        # Only a large run comes with no length, and that one is never held whole.
        run = json.loads(response.read()) if "content-length" in response.headers else None
        if as_json and not run:
            sys.stdout.buffer.writelines(chain(response.iter_bytes(), [b"\n"]))
            return
    if as_json:
        print_json(run)
        return
    run = run or client.get(path, include_content=False)
    for line in run_lines(TypeAdapter(RunTrace).validate_python(run)):
        click.echo(line)


def _row(run: dict[str, Any], scores: list[str]) -> tuple[object, ...]:
    return (
        run["id"],
        moment(run["started_at"]),
        one_line(run["agent_name"], 40),
        status_of(run),
        run["eval_verdict"],
        count(run["total_tokens"]),
        cost(run),
        duration(run["duration_ms"]),
        *(one_line(run["scores"].get(name), 24) or None for name in scores),
        one_line(run["user_input_preview"], 50),
    )
