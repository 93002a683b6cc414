"""`spanfold insights` and `topics`."""

import json
from typing import Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.run_diff import in_a_line
from spanfold.cli.terminal import json_option, one_line, plain, print_json, print_table, progress_bar
from spanfold.cli.traces import filter_options, parameters, with_filters
from spanfold.client import Client, segment
from spanfold.display.units import count, counted, dollars, percent, sample_in_words
from spanfold.errors import CommandError

_MAX_SCORES = 4


@click.command()
@filter_options
@json_option
@with_client()
def insights(client: Client, as_json: bool, **filters: Any) -> None:
    """Show what goes badly in runs, and where money is wasted."""
    found = _with_progress(client, parameters(**filters))
    if as_json:
        print_json(found)
        return
    click.echo(
        f"From {sample_in_words(found['sampled'], found['total'])}, which cost {dollars(found['cost_usd'])}."
    )
    click.echo("\nProblems" + ("" if found["problems"] else ": none found."))
    for problem in found["problems"]:
        click.echo(
            plain(f"  {problem['kind']}, in {counted(problem['run_count'], 'runs')}: {problem['summary']}")
        )
        _print_example(client, problem["examples"][0])
    if found["problems"]:
        click.echo("  To score every run for one of these: spanfold evaluators add KIND")
    click.echo("\nSavings" + ("" if found["savings"] else ": none found."))
    for saving in found["savings"]:
        amount = f"{'about ' * saving['is_estimate']}{dollars(saving['usd'])}"
        click.echo(plain(f"  {amount}, {saving['kind']}: {saving['summary']} {saving['advice']}"))
        if saving["difference"]:
            click.echo(f"    {in_a_line(saving['difference'])}")
        _print_example(client, saving["examples"][0])
    for place, line in enumerate(found["unknown"]):
        click.echo("\n" * (not place) + plain(line))


@click.command()
@click.option("--keep", is_flag=True, help="Label every run with its topic, as the score `topic`.")
@click.option("--name", default="topic", help="Another name for that score, as for a second agent.")
@click.option("--rename", nargs=2, multiple=True, metavar="OLD NEW", help="Rename a topic that was kept.")
@filter_options
@json_option
@with_client()
def topics(
    client: Client, keep: bool, name: str, rename: list[tuple[str, str]], as_json: bool, **filters: Any
) -> None:
    """Group what users asked."""
    if keep or rename:
        kept = (
            client.api("POST", "/topics/keep", json=with_filters(filters | {"name": name})) if keep else None
        )
        kept = _renamed(client, name, dict(rename)) if rename or not kept else kept
        click.echo(plain(f"Runs are being labelled, for score.{name}: {'; '.join(kept['labels'])}."))
        return
    found = client.api("GET", "/topics", params=parameters(**filters))
    if as_json:
        print_json(found)
        return
    scores = sorted({name for topic in found["topics"] for name in topic["pass_rates"]})[:_MAX_SCORES]
    rows = [
        (
            topic["name"],
            count(topic["run_count"]),
            percent(topic["share"]),
            dollars(topic["cost_usd"]),
            percent(topic["failure_rate"]),
            *(
                f"{percent(topic['pass_rates'][name])} pass" if name in topic["pass_rates"] else None
                for name in scores
            ),
            topic["change"],
            one_line(topic["typical_question"], 70),
        )
        for topic in found["topics"]
    ]
    if rows:
        header = ("TOPIC", "RUNS", "SHARE", "COST", "FAILED", *(plain(name).upper() for name in scores))
        print_table((*header, "TREND", "TYPICAL QUESTION"), rows)
    sample = sample_in_words(found["sampled"], found["total"])
    click.echo(
        f"{counted(len(rows), 'topics')} in {sample}. {found['without_topic']:,} are in none.", err=True
    )


def _with_progress(client: Client, query: dict[str, Any]) -> Any:
    with (
        progress_bar() as progress,
        client.stream("GET", "/insights", params=query | {"progress": True}) as reply,
    ):
        task, rest = progress.add_task("Reading runs", total=None), b""
        for piece in reply.iter_bytes():
            *lines, rest = (rest + piece).split(b"\n")
            for line in map(json.loads, lines):
                if "detail" in line:
                    raise CommandError(line["detail"])
                if "done" not in line:
                    return line
                progress.update(task, completed=line["done"], total=line["total"])
    raise CommandError("the server's answer broke off")


def _renamed(client: Client, name: str, names: dict[str, str]) -> Any:
    labels = client.get(path := f"/evaluators/{segment(name)}")["labels"]
    if unknown := names.keys() - {*labels}:
        raise CommandError(f"no kept topic is named {min(unknown)!r}. They are: {'; '.join(labels)}")
    return client.api("PATCH", path, json={"labels": [names.get(each, each) for each in labels]})


def _print_example(client: Client, example: dict[str, Any]) -> None:
    click.echo(f"    {one_line(example['description'], 160)}\n    {plain(client.url + example['link'])}")
