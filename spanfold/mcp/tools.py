"""The tools that an assistant is offered."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from importlib.metadata import version
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.types import ToolAnnotations
from pydantic import Field, ValidationError
from starlette.types import Receive, Scope, Send

from spanfold.display.steps import run_steps
from spanfold.errors import RefusalError
from spanfold.features import Features
from spanfold.mcp.replies import reply
from spanfold.model.breakdown import BreakdownQuery, IntervalName, Measure
from spanfold.model.explanation import Explained, ExplainQuery
from spanfold.model.failures import FailureQuery
from spanfold.model.filters import RunFilters
from spanfold.model.groupings import Unit, fields_of
from spanfold.model.query import RunQuery, Sort
from spanfold.model.schema import mistakes_in_words
from spanfold.model.search import MAX_TEXT_CHARS


class _StrictServer(MCPServer):
    """The package ignores an argument that it does not know, so a misplaced filter would match every run."""

    async def call_tool(self, name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := arguments.keys() - known):
                raise ToolError(f"{name} has no argument {min(unknown)[:100]!r}: it takes {', '.join(known)}")
        return await super().call_tool(name, arguments, context)


_SERVER = _StrictServer(
    "spanfold",
    version=version("spanfold"),
    instructions="Spanfold stores the runs of AI agents. Start wide with insights, breakdown, list_errors or "
    "explain. Then use find_runs, get_run and get_step. The query of a `link` in a reply works as `filters`.",
    log_level=None,
    subscriptions=False,
)
_MAX_REQUEST_BYTES = 2**20
_STEPS_A_PAGE = 100
_LATEST_MESSAGES = 6
_LISTED = (
    "id", "agent_name", "status", "started_at", "duration_ms", "total_tokens", "cost_usd", "llm_call_count",
    "user_id", "session_id", "release", "eval_verdict", "user_input_preview", "final_output_preview",
    "error_message", "complete", "doubts", "scores",
)  # fmt: skip
_Value = str | int | float | bool
Filters = Annotated[
    dict[str, _Value | list[_Value]] | None,
    Field(
        description='Such as {"status": "error", "started_at_from": "2026-12-01", "metadata": "tier=pro"}. '
        "`text` searches all messages, tool results and errors. `where` takes such as score.NAME=fail. "
        "The names are: "
        f"{', '.join(RunFilters.model_fields)}."
    ),
]
TraceId = Annotated[str, Field(description="A run's id, or its first 8 digits.")]


async def answer(scope: Scope, receive: Receive, send: Send) -> None:
    manager = StreamableHTTPSessionManager(
        _SERVER._lowlevel_server, json_response=True, stateless=True, max_request_body_size=_MAX_REQUEST_BYTES
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


def _tool(read: Callable[..., str]) -> Callable[..., str]:
    """The package hides the words of any error but its own kind."""

    @wraps(read)
    def explained(*arguments: Any, **named: Any) -> str:
        try:
            return read(*arguments, **named)
        except ValidationError as invalid:
            raise ToolError(mistakes_in_words(invalid.errors())) from None
        except RefusalError as error:
            raise ToolError(str(error)) from None

    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    _SERVER.add_tool(explained, annotations=hints, structured_output=False)
    return read


def _caller(context: Context) -> tuple[Features, str]:
    request: Any = context.request_context.request
    return request.app.state.features, request.state.workspace


def _given(filters: Filters, **own: Any) -> dict[str, Any]:
    as_text = {
        name: [*map(str, value)] if isinstance(value, list) else str(value)
        for name, value in (filters or {}).items()
    }
    return as_text | {name: value for name, value in own.items() if value is not None}


@_tool
def find_runs(
    context: Context,
    filters: Filters = None,
    sort: Sort = "-started_at",
    limit: Annotated[int, Field(ge=1, le=25)] = 10,
    cursor: str | None = None,
) -> str:
    """List runs. Sort by -cost_usd or -duration_ms for the dearest or the slowest."""
    app, workspace = _caller(context)
    page = app.runs.page(workspace, RunQuery.given(**_given(filters, sort=sort, limit=limit, cursor=cursor)))
    runs = [{name: getattr(run, name) for name in _LISTED} for run in page.traces]
    more = page.next_cursor and f"further runs: pass the cursor {page.next_cursor}"
    return reply({"total" if page.total_is_exact else "at_least": page.total, "runs": runs}, more)


@_tool
def get_run(
    context: Context, trace_id: TraceId, only_failed: bool = False, offset: Annotated[int, Field(ge=0)] = 0
) -> str:
    """A run's figures, input, output and scores, and the outline of its steps without their content."""
    app, workspace = _caller(context)
    run = app.runs.outline(workspace, trace_id)
    steps = [step for step in run_steps(run) if step.failed or not only_failed]
    shown = [
        {
            "span_id": step.span and step.span.id,
            "call_id": step.call and step.call.id,
            "depth": step.depth,
            "type": step.kind,
            "name": step.name[:80],
            "ms": step.duration_ms,
            "tokens": step.call and step.call.total_tokens,
            "error": (step.error or "failed")[:120] if step.failed else None,
        }
        for step in steps[offset : offset + _STEPS_A_PAGE]
    ]
    head = {
        name: getattr(run, name)
        for name in (*_LISTED, "environment", "tags", "metadata", "user_input", "final_output")
        if "preview" not in name
    }
    scores = [
        {
            "name": each.name,
            "score": each.score,
            "label": each.label,
            "passed": each.passed,
            "reason": each.reason,
        }
        for each in run.eval_scores
    ]
    rest = len(steps) - (following := offset + len(shown))
    return reply(
        head | {"scores": scores, "child_runs": [child.id for child in run.children], "steps": shown},
        f"{rest:,} further steps: pass the offset {following}" if rest > 0 else None,
        text_chars=2000,
    )


@_tool
def get_step(
    context: Context,
    trace_id: TraceId,
    span_id: str | None = None,
    call_id: str | None = None,
    first_message: Annotated[
        int | None, Field(ge=0, description="By default a call's last six messages are given.")
    ] = None,
) -> str:
    """One step with its content: a tool's arguments and result, or a model call's messages and answer."""
    app, workspace = _caller(context)
    span, call, _ = app.runs.step(workspace, trace_id, span_id, call_id)
    data: dict[str, Any] = {}
    left_out = ["attributes, events and attached files"]
    if span:
        data |= {
            name: getattr(span, name)
            for name in ("name", "span_type", "status", "error_message", "duration_ms", "agent_name")
        }
        data |= (
            {}
            if call
            else {"input": span.input or span.input_preview, "output": span.output or span.output_preview}
        )
    if call:
        messages = call.rendered_input or []
        first = max(len(messages) - _LATEST_MESSAGES, 0) if first_message is None else first_message
        shown = [replace(each, media=[]) for each in messages[first : first + _LATEST_MESSAGES]]
        figures = (
            "model_name",
            "status",
            "error_message",
            "finish_reason",
            "input_tokens",
            "output_tokens",
            "cost_usd",
        )
        data |= {name: getattr(call, name) for name in figures}
        data |= {
            "first_message": first,
            "messages": shown,
            "output": call.output and replace(call.output, media=[]),
        }
        if len(shown) < len(messages):
            left_out.append(
                f"{len(messages) - len(shown):,} of {len(messages):,} messages: pass first_message"
            )
    return reply(data, *left_out, text_chars=16_000)


@_tool
def search_run(
    context: Context, trace_id: TraceId, text: Annotated[str, Field(min_length=1, max_length=MAX_TEXT_CHARS)]
) -> str:
    """The steps of a run in which a text first appears, in any message, tool argument, result or error."""
    app, workspace = _caller(context)
    steps = app.finding.steps(workspace, trace_id, text)
    return reply({"total": len(steps), "steps": steps})


@_tool
def breakdown(
    context: Context,
    of: Unit = "runs",
    by: Annotated[
        list[str] | None,
        Field(
            description=f"Up to two of: metadata.KEY, score.NAME, {', '.join(fields_of('runs'))}. "
            "Calls also have provider and finish_reason."
        ),
    ] = None,
    interval: IntervalName | None = None,
    timezone: str = "UTC",
    sort: Measure | None = None,
    limit: Annotated[int, Field(ge=1, le=30)] = 10,
    filters: Filters = None,
) -> str:
    """Counts, errors, tokens, cost, latency and scores by any field. For cost by model, group calls."""
    app, workspace = _caller(context)
    given = _given(filters, of=of, by=by, interval=interval, timezone=timezone, sort=sort, limit=limit)
    table = app.breakdowns.of(workspace, BreakdownQuery.given(**given))
    return reply(
        table,
        "the keys past the limit are summed in the row (other)"
        if any(row.is_rest for row in table.rows)
        else None,
    )


@_tool
def list_errors(
    context: Context,
    filters: Filters = None,
    sort: Literal["count", "user_count", "first_seen", "last_seen"] = "count",
    limit: Annotated[int, Field(ge=1, le=25)] = 10,
) -> str:
    """Failed steps in groups, each with its users, its first and last release, and a filter for its runs."""
    app, workspace = _caller(context)
    found = app.failures.groups(workspace, FailureQuery.given(**_given(filters, sort=sort, limit=limit)))
    found.groups = [replace(group, trend=group.trend[-7:]) for group in found.groups]
    rest = found.total - len(found.groups)
    return reply(
        found, "all but the last 7 points of each trend", f"{rest:,} further groups" if rest else None
    )


@_tool
def explain(
    context: Context,
    measure: Explained = "cost",
    field: str | None = None,
    before: str | None = None,
    after: str | None = None,
    after_from: str | None = None,
    after_to: str | None = None,
    before_from: str | None = None,
    before_to: str | None = None,
    timezone: str = "UTC",
    filters: Filters = None,
) -> str:
    """Why cost, errors or latency changed. Give a field such as release with its values before and after.

    `measure` is cost, error_rate, failure_rate, latency, pass_rate, or pass_rate.NAME or score.NAME.
    Without values, it takes one agent's latest two. Or give after_from, to compare the runs since then with
    as long a time before it. If `like_for_like` is there, the mix of traffic changed: go by it, not `change`.
    """
    app, workspace = _caller(context)
    periods = {
        "after_from": after_from,
        "after_to": after_to,
        "before_from": before_from,
        "before_to": before_to,
    }
    given = _given(
        filters, measure=measure, field=field, before=before, after=after, timezone=timezone, **periods
    )
    return reply(app.explainer.explain(workspace, ExplainQuery.given(**given)), text_chars=1000)


@_tool
def insights(context: Context, filters: Filters = None) -> str:
    """Problems that no span reports, such as loops and giving up, and savings in dollars."""
    app, workspace = _caller(context)
    found = app.insighter.insights(workspace, RunFilters.given(**_given(filters)))
    found.problems = [replace(each, trace_ids=[], examples=each.examples[:3]) for each in found.problems]
    found.savings = [replace(each, trace_ids=[]) for each in found.savings]
    return reply(found, "the ids of all runs but the examples")


@_tool
def topics(context: Context, filters: Filters = None) -> str:
    """What users asked, in groups, each with its share, cost, failures, scores and trend."""
    app, workspace = _caller(context)
    found, _ = app.insighter.topics(workspace, RunFilters.given(**_given(filters)))
    found.topics = [replace(each, trace_ids=each.trace_ids[:2]) for each in found.topics]
    return reply(found, "all but two runs of each topic")


@_tool
def diff_runs(context: Context, trace_id: TraceId, other_id: str | None = None) -> str:
    """Where two runs part. Without `other_id`, the other is the most similar run that went well."""
    app, workspace = _caller(context)
    found = app.diffs.between(workspace, trace_id, other_id)
    found.steps = [step for step in found.steps if step.differs_in]
    return reply(found, "the steps that are the same", text_chars=1000)
