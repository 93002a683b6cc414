"""Whether two traces tell of one model call, or of one tool execution."""

from spanfold.fold.calls import Call
from spanfold.fold.grouping import differ, models_of
from spanfold.fold.sightings import POLL_REACH_NS, SLACK_NS, has_a_unique_id
from spanfold.mapping.facts import Facts


def is_seen_twice(call: Call, other: Call, is_bare: bool) -> bool:
    """Two tracers saw one call. `is_bare` says that the trace of `other` has no agent and no tool."""
    first, second = call.lead, other.lead
    if not (_is_within(first, second) or _is_within(second, first)) or first.kind is not second.kind:
        return False
    if (call.error is None) != (other.error is None):
        return False
    if {facts.scope for facts in call.records} & {facts.scope for facts in other.records}:
        return False
    ids, usages = (call.facts.response_id, other.facts.response_id), (call.facts.usage, other.facts.usage)
    if differ(*ids) or differ(*(usage and usage.output for usage in usages)):
        return False
    if all(ids):
        # Some servers reuse ids. Two tracers may count the input, or find the question, differently.
        inputs = [usage and usage.input for usage in usages]
        return not (differ(*inputs) and differ(call.question, other.question))
    # A run that is stated whole names no service.
    is_one_service = first.service == second.service or first.is_stated
    if not (is_one_service and models_of(call.facts) & models_of(other.facts)):
        return False
    is_asked_alike = call.question is not None and call.question == other.question
    if usages[0] and usages[1]:
        # Two whole traces are only taken for one run if they also say the same.
        says_the_same = is_asked_alike and not differ(call.answer, other.answer)
        may_be_one = (
            not differ(call.question, other.question) if is_bare or first.is_stated else says_the_same
        )
        return usages[0].input == usages[1].input and may_be_one
    if call.question is not None and other.question is not None:
        return is_asked_alike and (is_bare or call.error is not None)
    # Of a refused call, a tracer that keeps no messages has only its model and its time.
    return is_bare and other.error is not None and first.start <= second.start and second.end <= first.end


def is_fetched_again(call: Call, other: Call) -> bool:
    """A finished response that is polled comes back with its id and its usage, and is charged once."""
    return (
        has_a_unique_id(call)
        and call.facts.response_id == other.facts.response_id
        and 0 < abs(call.lead.start - other.lead.start) <= POLL_REACH_NS
        and call.facts.usage is not None
        and call.facts.usage == other.facts.usage
        and not (differ(call.question, other.question) or differ(call.answer, other.answer))
    )


def is_one_execution(tool: Facts, served: Facts) -> bool:
    """`served` is the span of an MCP server that runs in the caller's own process."""
    return tool.service == served.service and tool.scope != served.scope and _is_within(served, tool)


def _is_within(inner: Facts, outer: Facts) -> bool:
    return outer.start - SLACK_NS <= inner.start and inner.end <= outer.end + SLACK_NS
