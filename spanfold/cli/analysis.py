"""`spanfold breakdown`, `errors` and `explain`."""

import sys
from typing import Any, get_args

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, moment, one_line, plain, print_json, print_table
from spanfold.cli.traces import filter_options, parameters
from spanfold.client import Client
from spanfold.display.explained import amount_in_words
from spanfold.display.units import cost, count, counted, duration, level, percent, signed_dollars
from spanfold.model.breakdown import APPROXIMATE, IntervalName, Measure
from spanfold.model.groupings import Unit

_MAX_SCORES = 8
_timezone_option = click.option(
    "--timezone", metavar="ZONE", help="Where days begin, such as Europe/Berlin.  [default: UTC]"
)


def _query(options: dict[str, Any], *own: str) -> dict[str, Any]:
    """The command's own options that were given, and the list's filters."""
    stated = {name: options.pop(name) for name in (*own, "timezone")}
    return {name: value for name, value in stated.items() if value} | parameters(**options)


def _notices(reply: dict[str, Any], *others: str | None) -> None:
    for notice in filter(None, (*others, reply["notice"])):
        click.echo(notice, err=True)


@click.command()
@click.option("--of", type=click.Choice(get_args(Unit)), default="runs", show_default=True)
@click.option(
    "--by",
    multiple=True,
    metavar="FIELD",
    help="Such as user_id, model_name, metadata.KEY or score.NAME. At most two.",
)
@click.option("--interval", type=click.Choice(get_args(IntervalName)), help="Also group by time.")
@_timezone_option
@click.option(
    "--sort",
    type=click.Choice(get_args(Measure)),
    metavar="MEASURE",
    help="Such as error_rate.  [default: cost_usd]",
)
@click.option("--limit", type=int, help="How many get rows of their own.  [default: 100]")
@click.option("--exact-percentiles", is_flag=True, help="Even over more than a million runs. It is slower.")
@click.option("--csv", "as_csv", is_flag=True, help="Print every figure as CSV.")
@filter_options
@json_option
@with_client()
def breakdown(client: Client, as_json: bool, as_csv: bool, **options: Any) -> None:
    """Group runs, model calls or tool steps by their fields."""
    query = _query(options, "of", "by", "interval", "sort", "limit", "exact_percentiles")
    if as_csv:
        text = client.request("GET", "/api/v1/breakdown", params=query | {"format": "csv"}).text
        click.echo(
            "\n".join(map(plain, text.split("\r\n"))) if sys.stdout.isatty() else text.encode(), nl=False
        )
        return
    reply = client.api("GET", "/breakdown", params=query)
    if as_json:
        print_json(reply)
        return
    names = [*(["start"] if "interval" in query else []), *query.get("by", ())]
    scores = [name for name, each in reply["total"]["scores"].items() if _score(each)][:_MAX_SCORES]
    rows = [
        (
            *([row["start"]] if row["start"] else []),
            *("(none)" if each is None else each for each in row["key"].values()),
            *_figures(row, scores),
        )
        for row in (reply["rows"] if names else ())
    ]
    header = (
        query["of"],
        "errors",
        "input",
        "cached",
        "output",
        "cost",
        "no price",
        "p50",
        "p95",
        "first token",
    )
    total = (*(["Total"] + [""] * len(names))[: len(names)], *_figures(reply["total"], scores))
    print_table([plain(name).upper() for name in (*names, *header, *scores)], [*rows, total])
    _notices(
        reply,
        "A run counts under each of its tags, so the rows can exceed the total."
        if reply["overlaps"]
        else None,
        # A server of an earlier version does not send this field.
        APPROXIMATE if reply.get("approximate_percentiles") else None,
    )


def _score(totals: dict[str, Any] | None) -> str | None:
    """A score that only labels its runs has no figure, and is grouped by instead."""
    if not totals:
        return None
    decided = totals["passed"] + totals["failed"]
    rate = f"{percent(totals['passed'] / decided)} pass" if decided else None
    is_a_check = totals["mean"] is None or (
        decided and abs(totals["mean"] - totals["passed"] / decided) < 1e-9
    )
    return rate if is_a_check else ", ".join(filter(None, (f"{totals['mean']:.3g}", rate)))


def _figures(row: dict[str, Any], scores: list[str]) -> tuple[object, ...]:
    return (
        count(row["count"]),
        f"{row['error_count']:,} ({percent(row['error_rate'] or 0)})",
        *(count(row[name]) for name in ("input_tokens", "cache_read_tokens", "output_tokens")),
        cost(row),
        count(row["unpriced_call_count"]),
        *(duration(row[name]) for name in ("p50_duration_ms", "p95_duration_ms", "p50_first_token_ms")),
        *(_score(row["scores"].get(name)) for name in scores),
    )


@click.command()
@click.option(
    "--sort", type=click.Choice(["count", "user_count", "first_seen", "last_seen"]), help="[default: count]"
)
@click.option("--limit", type=int, help="[default: 50]")
@_timezone_option
@filter_options
@json_option
@with_client()
def errors(client: Client, as_json: bool, **options: Any) -> None:
    """Group failed steps. `spanfold traces list --filter error_group=ID` lists a group's runs."""
    reply = client.api("GET", "/errors", params=_query(options, "sort", "limit"))
    if as_json:
        print_json(reply)
        return
    rows = [
        (
            group["id"],
            count(group["count"]),
            count(group["user_count"]),
            *(_seen(group[edge]) for edge in ("first_seen", "last_seen")),
            one_line(f"{group['step_type']} {group['step']}", 40),
            one_line(": ".join(filter(None, (group["exception_type"], group["message"]))), 100) or None,
        )
        for group in reply["groups"]
    ]
    if rows:
        print_table(("ID", "COUNT", "USERS", "FIRST SEEN (UTC)", "LAST SEEN", "STEP", "ERROR"), rows)
    _notices(reply, f"{counted(reply['failure_count'], 'failures')} in {counted(reply['total'], 'groups')}")


def _seen(seen: dict[str, Any]) -> str:
    return f"{moment(seen['at'])}" + (f" in {one_line(seen['release'], 20)}" if seen["release"] else "")


@click.command()
@click.argument("measure")
@click.option("--field", metavar="FIELD", help="Compare two of its values, such as two releases.")
@click.option("--before", metavar="VALUE", help="[default: with --after, the latest two]")
@click.option("--after", metavar="VALUE")
@click.option("--after-from", metavar="TIME", help="Or compare the runs since then with those before.")
@click.option("--after-to", metavar="TIME", help="[default: now]")
@click.option("--before-from", metavar="TIME", help="[default: as long as the later period]")
@click.option("--before-to", metavar="TIME", help="[default: up to the later period]")
@_timezone_option
@filter_options
@json_option
@with_client()
def explain(client: Client, as_json: bool, **options: Any) -> None:
    """Say what made the difference between two releases, two periods or any two values of a field.

    MEASURE is cost, error_rate, failure_rate, latency, pass_rate, pass_rate.NAME or score.NAME.
    """
    own = ("measure", "field", "before", "after", "after_from", "after_to", "before_from", "before_to")
    reply = client.api("GET", "/explain", params=_query(options, *own))
    if as_json:
        print_json(reply)
        return
    click.echo(plain(f"From {reply['before']['label']} to {reply['after']['label']}:"))
    click.echo(plain(reply["summary"]))
    if reply["groups"]:
        click.echo()
        _print_groups(reply)
    if parts := [part for part in reply["parts"] if part["change"]]:
        click.echo()
        rows = [
            (
                part["description"],
                signed_dollars(part["change"]),
                *(level(part["factor"], part[side]) for side in ("before", "after")),
            )
            for part in parts
        ]
        print_table(("PART", "CHANGE" if reply["is_total"] else "CHANGE A RUN", "BEFORE", "AFTER"), rows)
    if reply["causes"]:
        click.echo()
        print_table(
            ("SHARE", "CAUSE", "RUNS"),
            [
                (percent(each["share"]), each["description"], client.url + each["link"])
                for each in reply["causes"]
            ],
        )
    _notices(reply)


def _print_groups(reply: dict[str, Any]) -> None:
    rows = [
        (
            one_line(group["value"] or "(none)", 60),
            f"{percent(group['before_share'])} → {percent(group['after_share'])}",
            *(amount_in_words(reply["measure"], group[side]) for side in ("before", "after")),
        )
        for group in reply["groups"]
    ]
    print_table((plain(reply["like_for_like"]["field"]).upper(), "SHARE OF RUNS", "BEFORE", "AFTER"), rows)
