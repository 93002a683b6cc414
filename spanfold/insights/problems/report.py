"""How often each problem happens in a sample, and where it concentrates."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from spanfold.display.units import percent
from spanfold.insights.problems.checks import CHECKS, Finding
from spanfold.insights.story import Story, ToolUse
from spanfold.model.groupings import METADATA
from spanfold.model.insights import Concentration, Problem, ProblemKind
from spanfold.runs.explain import noise
from spanfold.runs.explain.words import noun

_Findings = dict[ProblemKind, dict[Story, Finding]]
_Group = tuple[str, str]
"""A field and one of its values."""

_DOES: dict[ProblemKind, str] = {
    "tool_loop": "call {} again and again to no effect",
    "error_in_result": "get an error as the result of {}",
    "empty_result": "get nothing back from {}",
    "cut_off": "have their answer cut off",
    "gave_up": "give up",
    "asked_again": "are the user asking the same again",
}
_OF_TOOLS: dict[ProblemKind, str] = {
    "empty_result": "returns nothing",
    "error_in_result": "returns an error",
    "tool_loop": "is called again and again",
}
_EXAMPLES, _CONCENTRATIONS, _QUOTE_CHARS = 5, 3, 160
_FEWEST_RUNS, _LEAST_RATIO, _MOST = 3, 1.5, 0.6


def problems_in(
    stories: list[Story], topics: Mapping[str, str], total: int
) -> tuple[list[Problem], list[str]]:
    """`topics` has a topic's name by the run's id. It also gives what could not be checked."""
    findings: _Findings = {kind: {story: check(story) for story in stories} for kind, check in CHECKS.items()}
    groups: dict[_Group, set[Story]] = defaultdict(set)
    for story in stories:
        for group in _groups_of(story, topics):
            groups[group].add(story)
    problems = filter(None, (_problem(kind, findings, groups, total) for kind in CHECKS))
    unchecked = {kind: sum(each.is_there is None for each in own.values()) for kind, own in findings.items()}
    told = ", ".join(f"{kind} in {count:,}" for kind, count in unchecked.items() if count)
    unknown = [f"Some runs lack the content that would show a problem: {told}."] if told else []
    return sorted(problems, key=lambda problem: -problem.run_count), unknown


def _groups_of(story: Story, topics: Mapping[str, str]) -> Iterator[_Group]:
    """Of two groups that say as much, the one that comes first here is named."""
    run = story.run
    single = {
        "agent_name": run.agent_name,
        "release": run.release,
        "prompt_version": run.prompt and run.prompt.version,
        "topic": run.scores.get("topic") or topics.get(run.id),
        "model_name": next(iter(run.model_names), None),
        "environment": run.environment,
        **{METADATA + key: value for key, value in run.metadata.items()},
        "user_id": run.user_id,
    }
    yield from ((field, str(value)) for field, value in single.items() if value)
    yield from (("tag", tag) for tag in run.tags)


def _problem(
    kind: ProblemKind, findings: _Findings, groups: Mapping[_Group, set[Story]], total: int
) -> Problem | None:
    own = findings[kind]
    if not (found := [story for story, finding in own.items() if finding.is_there]):
        return None
    checked = {story for story, finding in own.items() if finding.is_there is not None}
    concentrations = _concentrations({*found}, checked, groups)
    tools = Counter(step.name for story in found if isinstance(step := own[story].step, ToolUse))
    lead = groups[concentrations[0].field, concentrations[0].value] if concentrations else checked
    leading = [story for story in found if story in lead]
    return Problem(
        kind=kind,
        summary=_summary(kind, findings, leading, concentrations, len(found) / len(checked)),
        run_count=len(found),
        share=round(len(found) / len(checked), 6),
        estimated_run_count=round(len(found) * total / len(own)),
        unknown_count=len(own) - len(checked),
        concentrations=concentrations,
        tools=dict(tools.most_common(10)),
        examples=[
            story.example(own[story].step, _in_a_line(own[story]))
            for story in [*dict.fromkeys(leading + found)][:_EXAMPLES]
        ],
        trace_ids=[story.run.id for story in found],
    )


def _concentrations(
    found: set[Story], checked: set[Story], groups: Mapping[_Group, set[Story]]
) -> list[Concentration]:
    """A later one must stand out among the runs that the earlier ones leave, so that none is an echo."""
    values_of = Counter(field for field, _ in groups)
    named: list[Concentration] = []
    left = checked
    while len(named) < _CONCENTRATIONS:
        scores = {
            group: score
            for group, runs in groups.items()
            # Each field gets the same part of the chance, as in an explanation.
            if len(runs) >= _FEWEST_RUNS
            and noise.stands_out(
                score := _excess(found, runs & left, left), len(values_of) * values_of[group[0]]
            )
        }
        if not scores:
            break
        best = max(scores.values())
        order = [*values_of]
        group = min(
            (each for each in scores if scores[each] >= 0.95 * best),
            key=lambda each: (values_of[each[0]], order.index(each[0]), -scores[each]),
        )
        inside, outside = groups[group] & left, left - groups[group]
        shares = (round(len(found & runs) / len(runs), 6) for runs in (inside, outside))
        named.append(Concentration(*group, len(inside), *shares))
        left = outside
    return named


def _excess(found: set[Story], inside: set[Story], among: set[Story]) -> float:
    """Gives by how many standard errors the problem is more common inside, or 0 if it is hardly so."""
    if (hits := len(found & inside)) < _FEWEST_RUNS or not (others := len(among) - len(inside)):
        return 0
    other_hits = len(found & among) - hits
    if hits / len(inside) < _LEAST_RATIO * other_hits / others:
        return 0
    return noise.of_shares((other_hits, hits), (others, len(inside)))


def _summary(
    kind: ProblemKind, findings: _Findings, leading: list[Story], where: list[Concentration], share: float
) -> str:
    """`leading` are the runs with the problem that the sentence is about."""
    steps = (findings[kind][story].step for story in leading)
    tool = _most_of(Counter(step.name for step in steps if isinstance(step, ToolUse)), len(leading))
    does = _DOES[kind].format(f"`{tool}`" if tool else "a tool")
    if kind not in _OF_TOOLS and (cause := _what_came_before(findings, leading)):
        does += f", after {cause}"
    if not where:
        return f"{percent(share)} of runs {does}."
    field, value = where[0].field, where[0].value
    runs = f"questions about “{value}”" if field == "topic" else f"the runs of {noun(field)} {value}"
    return f"{percent(where[0].share)} of {runs} {does}. Elsewhere it is {percent(where[0].share_elsewhere)}."


def _what_came_before(findings: _Findings, leading: list[Story]) -> str | None:
    """Names a tool's trouble that most of these runs had, and that the others had far less often."""

    def troubles(story: Story) -> set[str]:
        own = ((findings[kind][story], words) for kind, words in _OF_TOOLS.items())
        told = {f"`{each.step.name}` {words}" for each, words in own if isinstance(each.step, ToolUse)}
        return told | {f"`{use.name}` fails" for use in story.uses if use.error is not None}

    counts = Counter(trouble for story in leading for trouble in sorted(troubles(story)))
    if not (cause := _most_of(counts, len(leading))):
        return None
    every = {*findings["gave_up"]}
    had_it = {story for story in every if cause in troubles(story)}
    return cause if noise.stands_out(_excess({*leading}, had_it, every), len(counts)) else None


def _most_of(counts: Counter[str], size: int) -> str | None:
    return next((name for name, count in counts.most_common(1) if count >= _MOST * size), None)


def _in_a_line(finding: Finding) -> str:
    quote = " ".join((finding.quote or "")[: 4 * _QUOTE_CHARS].split())
    return finding.reason + (quote and f": {quote[:_QUOTE_CHARS]}{'…' * (len(quote) > _QUOTE_CHARS)}")
