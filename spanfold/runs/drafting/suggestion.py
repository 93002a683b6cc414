"""Drafts a mapping for one service from its stored spans, with no model."""

import json
from collections.abc import Sequence
from typing import Any

from spanfold.mapping.extract import Knowledge
from spanfold.mapping.rules.mappings import NO_MAPPINGS, Mappings
from spanfold.model.record import StoredRecord
from spanfold.runs.drafting.guesses import Guess, guesses
from spanfold.runs.drafting.sample import Read, read_under
from spanfold.runs.drafting.shapes import Place, Shape, shapes_of

_MAX_RULES, _MAX_LISTED = 20, 12


def suggest(service: str, stored: Sequence[StoredRecord], known: Knowledge) -> str:
    plain = read_under(NO_MAPPINGS, stored, known)
    shapes = sorted(shapes_of(service, plain), key=lambda shape: min(span.node.depth for span in shape.spans))
    text = (
        "# A draft, from the latest stored traces. Check it with `spanfold mappings try`.\n"
        f"match.service = {_toml(service[:300])}\n"
    )
    used: list[tuple[Shape, Guess]] = []
    for shape, guess, reason in [*guesses(shapes)][:_MAX_RULES]:
        # Several shapes may start a turn, and the first one's spans have the others' in their turn.
        if "starts_turn" in guess and any("starts_turn" in earlier for _, earlier in used):
            continue
        longer = f"{text}\n# {reason}\n[[rule]]\n{_rule(shape, guess, shapes)}"
        mapped = read_under(Mappings((longer,)), stored, known)
        if _keeps_what_was_counted(plain, mapped) and _adds_no_doubt(plain, mapped):
            text = longer
            used.append((shape, guess))
    if any("user.email" in source.attributes for source, _ in plain.records.values()):
        text += "\n# People are easier to tell apart by their address than by an id.\n"
        text += '[[rule]]\nuser_id = "user.email"\n'
    elif not used:
        text += "\n# No rule was found that would read more than Spanfold does already.\n"
    return text + _unread([shape for shape in shapes if all(shape is not each for each, _ in used)])


def _keeps_what_was_counted(before: Read, after: Read) -> bool:
    """A rule may find tokens where none were counted. Otherwise it must not change them."""
    counted, later = _output_tokens(before), _output_tokens(after)
    in_doubt = {
        run.row.group_id or run.key.trace_id
        for run in before.runs
        if {"unread_attributes", "no_tokens", "totals_differ"}.intersection(run.row.summary.doubts)
    }
    return all(later.get(key) == count for key, count in counted.items() if count and key not in in_doubt)


def _adds_no_doubt(before: Read, after: Read) -> bool:
    """A run that had calls must not gain one with no model or tokens."""
    earlier = {run.key: run.row.summary.doubts for run in before.runs if run.calls}
    return all(
        {"no_model", "no_tokens"}.intersection(run.row.summary.doubts).issubset(earlier[run.key])
        for run in after.runs
        if run.key in earlier
    )


def _output_tokens(read: Read) -> dict[bytes, int]:
    """Goes by the trace, since a rule may split that into several runs."""
    counted: dict[bytes, int] = {}
    for run in read.runs:
        key = run.row.group_id or run.key.trace_id
        counted[key] = counted.get(key, 0) + (run.row.summary.output_tokens or 0)
    return counted


def _rule(shape: Shape, guess: Guess, shapes: list[Shape]) -> str:
    in_the_name = guess["tool_name"].get("span_name") if isinstance(guess.get("tool_name"), dict) else None
    pattern = shape.pattern.replace("{}", "*")
    if in_the_name and in_the_name.startswith("{}") and "Tool." in pattern:
        # The service's other tools are classes too.
        pattern = in_the_name.replace("{}", "*Tool")
    elif in_the_name and not in_the_name.startswith("{}"):
        pattern = in_the_name.replace("{}", "*")
    lines: dict[str, Any] = {"match.span": pattern}
    others = [span for other in shapes if other is not shape for span in other.spans]
    start, _, end = pattern.partition("*")
    rivals = [
        span for span in others if span.source.name.startswith(start) and span.source.name.endswith(end)
    ]
    rivals = [span for span in rivals if "*" in pattern or span.source.name == pattern]
    if rivals and not in_the_name:
        lines["match.scope"] = shape.scope
        everywhere = set.intersection(*(set(span.source.attributes) for span in shape.spans))
        if own := sorted(everywhere.difference(*(span.source.attributes for span in rivals))):
            lines["match.has"] = own[0]
    lines |= {key: value.as_written() if isinstance(value, Place) else value for key, value in guess.items()}
    return "".join(f"{key} = {_toml(value)}\n" for key, value in lines.items())


def _unread(shapes: list[Shape]) -> str:
    """Lists names and no values, since a mapping may be shown to people who must not see content."""
    lines = []
    for shape in shapes:
        if not any(span.node.facts.kind for span in shape.spans):
            names = [place.name for place in shape.values if not place.path][:_MAX_LISTED]
            lines.append(
                f"#   {_toml(shape.pattern.replace('{}', '*'))}: {_toml(', '.join(names)[:500])[1:-1]}\n"
            )
    return (
        "\n# These spans are read as no step. Their attributes follow their names.\n" + "".join(lines[:30])
        if lines
        else ""
    )


def _toml(value: Any) -> str:
    """JSON's text and flags are TOML's too, but for one control character."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
