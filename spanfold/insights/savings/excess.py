"""What need not have been sent at all: a repeated request, unused tools, and most of a large result."""

from collections import Counter
from collections.abc import Collection, Iterator

from more_itertools import map_reduce

from spanfold.insights.savings.bills import Bill, Claim

KEPT_TOKENS = 250
OTHER_ANSWER = "other answer"
_LARGE_TOKENS, _FEWEST_CARRIERS = 2000, 3
# With fewer runs than this, a tool that was not used may simply not have been needed yet.
_FEWEST_RUNS = 3


def repeated_calls(bills: list[Bill]) -> Iterator[Claim]:
    """A request that follows a failed one is a retry, and such a one has no bill."""
    answers: dict[object, str | None] = {}
    for bill in bills:
        call = bill.call
        if call.prompt:
            request = (bill.story, call.model_name, call.settings, bill.tokens, *call.prompt)
            if request in answers:
                bill.claim(0, bill.tokens)
                subject = "" if answers[request] == call.answer else OTHER_ANSWER
                note = "the run had sent this request before"
                yield Claim("repeated_call", subject, bill, call.picodollars or 0, note)
            answers.setdefault(request, call.answer)


def unused_tools(bills: list[Bill], used: Collection[str]) -> Iterator[Claim]:
    """Takes the calls of one agent, and the tools that any of its runs has used."""
    offering = {(name, bill.story) for bill in bills for name in bill.call.offered}
    unused = {name for name, runs in Counter(name for name, _ in offering).items() if runs >= _FEWEST_RUNS}
    unused = unused.difference(used, *(bill.call.asked_for for bill in bills))
    for bill in bills if unused else ():
        source = bill.like or bill
        tokens = (
            sum(len(text) + 1 for name, text in source.call.offered.items() if name in unused)
            * source.tokens_a_char
        )
        if tokens:
            note = f"about {tokens:,.0f} tokens of its prompt define them"
            yield Claim(
                "unused_tools",
                ", ".join(sorted(unused)),
                bill,
                bill.claim(0, tokens),
                note,
                None,
                bool(bill.like),
            )


def oversized_results(bills: list[Bill]) -> Iterator[Claim]:
    large = (
        (part, bill, start, end)
        for bill in bills
        for part, start, end in bill.places()
        if part.role == "tool" and end - start >= _LARGE_TOKENS
    )
    for (_, part), carriers in map_reduce(large, lambda each: (_conversation(each[1]), each[0])).items():
        if (calls := len({bill for _, bill, *_ in carriers})) >= _FEWEST_CARRIERS:
            for _, bill, start, end in carriers:
                note = f"a result of about {end - start:,.0f} tokens was sent in {calls:,} calls"
                saved = bill.claim(start + KEPT_TOKENS, end)
                yield Claim(
                    "oversized_result", part.tool_name or "", bill, saved, note, None, bool(bill.like)
                )


def _conversation(bill: Bill) -> object:
    return bill.story.run.session_id or bill.story
