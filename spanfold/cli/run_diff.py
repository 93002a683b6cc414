"""`spanfold traces diff`."""

import re
from typing import Any

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import json_option, plain, print_json
from spanfold.client import Client, segment

# These are the marks of `git diff --word-diff`.
_MARKS = {"both": ("{}", None), "first": ("[-{}-]", "red"), "second": ("{{+{}+}}", "green")}


@click.command()
@click.argument("trace_id")
@click.argument("other_id", required=False)
@json_option
@with_client()
def diff(client: Client, trace_id: str, other_id: str | None, as_json: bool) -> None:
    """Show where two runs part. With one id, the other is the most similar run that went well."""
    found = client.get(f"/traces/{segment(trace_id)}/diff", **{"with": other_id})
    if as_json:
        print_json(found)
        return
    first = found["first_difference"]
    click.echo(f"[-{found['trace_id']}-] {{+{found['with_trace_id']}+}}")
    click.echo(plain(f"Step {first['index'] + 1}: {first['description']}" if first else "No step differs."))
    if (action := found["first_action_difference"]) and action["index"] != first["index"]:
        click.echo(
            plain(f"They first act differently at step {action['index'] + 1}: {action['description']}")
        )
    for number, step in enumerate(found["steps"], 1):
        sides = [side for side in (step["first"], step["second"]) if side]
        names = " / ".join(dict.fromkeys(side["name"] for side in sides))
        only = "" if sides[1:] else f", only in the {'first' if step['first'] else 'second'}"
        click.echo(plain(f"{'≠' if step['differs_in'] else '='} {number}. {sides[0]['kind']} {names}{only}"))
        for name, pieces in step["texts"].items():
            if any(piece["side"] != "both" for piece in pieces):
                click.echo(f"    {name}: {in_a_line(pieces)}")
    for notice in found["notices"]:
        click.echo(notice, err=True)


def in_a_line(pieces: list[dict[str, Any]]) -> str:
    shown = ((*_MARKS[piece["side"]], re.sub(r"\s+", " ", piece["text"])) for piece in pieces)
    return "".join(click.style(mark.format(plain(text)), colour) for mark, colour, text in shown)
