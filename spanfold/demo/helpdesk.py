"""A made-up week of a help desk whose runs all succeed, and that has much for insights to find.

Its warranty tool often returns nothing, its tracking goes round in circles, its manuals are far too long,
and a clock in its system prompt breaks the cache.
"""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from uuid import uuid4

Json = dict[str, Any]

HELPDESK = "demo-helpdesk"
_SESSIONS, _CHARS_A_TOKEN = 260, 4
_THINGS = ("lamp", "kettle", "blender", "toaster", "fan", "heater", "radio", "speaker")
_OPENINGS = ("", "", "", "Hi! ", "Hello, quick question. ", "Good morning. ")
_POLICY = "\n".join(
    f"On the {thing}, {case} is handled by {team}, who answer within {days} working days."
    for thing in _THINGS
    for days, (case, team) in enumerate(
        (
            (f"a {size} {case}", team)
            for size in ("first", "repeated", "disputed")
            for case, team in (
                ("fault", "repairs"),
                ("late delivery", "logistics"),
                ("wrong invoice", "billing"),
            )
        ),
        2,
    )
)


class _Topic(NamedTuple):
    questions: tuple[str, ...]
    tool: str
    result: Any
    answer: str


_WARRANTY = _Topic(
    (
        "Is my {} still under warranty?",
        "Does the warranty cover my broken {}?",
        "How long is the warranty on my {}?",
        "My {} broke. Is that covered under warranty?",
    ),
    "check_warranty",
    {"covered": True, "months_left": 7},
    "Yes, it is covered for seven more months.",
)
_TRACKING = _Topic(
    (
        "Can you track my parcel with the {}?",
        "The parcel with my {} is late. What does tracking say?",
        "Is there a tracking link for my parcel?",
        "Tracking shows that my parcel has not moved for days.",
    ),
    "track_parcel",
    {"place": "the local depot"},
    "Your parcel is at the local depot, and should come tomorrow.",
)
_INVOICE = _Topic(
    (
        "Could you email me a copy of the invoice for the {}?",
        "I need an invoice with my company's VAT number.",
        "Where can I download a copy of my invoice?",
        "The invoice for my {} has the wrong VAT.",
    ),
    "find_invoice",
    {"invoice": "INV-2210", "sent": True},
    "A new copy of the invoice is on its way to you.",
)
_MANUAL = _Topic(
    (
        "What does the manual say about cleaning the {}?",
        "Are there instructions for cleaning my {}?",
        "I lost the manual. What are the setup instructions for the {}?",
        "Which instructions in the manual are about setup?",
    ),
    "read_manual",
    " ".join(f"Step {number}: unplug it, and wipe part {number} with a dry cloth." for number in range(300)),
    "Unplug it, and wipe each part with a dry cloth.",
)
_GIVES_UP = "I'm sorry, I couldn't find any warranty for it, so I can't help with that."


class Helpdesk:
    def __init__(self) -> None:
        self._random = random.Random(11)
        self._clock = datetime.now(UTC)

    def runs(self) -> Iterator[Json]:
        chance, began = self._random, self._clock - timedelta(days=7, minutes=10)
        for when in sorted(chance.random() for _ in range(_SESSIONS)):
            self._clock = began + timedelta(days=7) * when
            topic = chance.choices((_WARRANTY, _TRACKING, _INVOICE, _MANUAL), (1 + 3 * when, 3, 2, 1.5))[0]
            question = chance.choice(topic.questions).format(chance.choice(_THINGS))
            who = {"session_id": f"desk-{uuid4().hex[:6]}", "user_id": f"guest-{chance.randrange(150)}"}
            yield (run := self._run(topic, chance.choice(_OPENINGS) + question)) | who
            if run["final_output"] == _GIVES_UP and chance.random() < 0.4:
                yield self._run(topic, f"I already asked: {question}") | who

    def _run(self, topic: _Topic, question: str) -> Json:
        luck, answer, began = self._random.random(), topic.answer, self._clock
        uses: list[tuple[str, Json, Any]] = [(topic.tool, {"customer": "current"}, topic.result)]
        if topic is _WARRANTY and luck < 0.46:
            uses, answer = [(topic.tool, {"customer": "current"}, {"results": []})], _GIVES_UP
        elif topic is _TRACKING and luck < 0.2:
            uses = [(topic.tool, {"attempt": number}, {"state": "pending"}) for number in range(1, 7)]
        elif topic is _INVOICE and luck < 0.15:
            uses = [(topic.tool, {"customer": "current"}, {"error": "the billing service timed out"})]
        elif topic is _MANUAL:
            uses += [
                (tool, {"customer": "current"}, {"count": 1}) for tool in ("list_products", "list_recalls")
            ]
        messages: list[Json] = [{"role": "user", "content": question}]
        calls, spans = [], []
        for number, (tool, arguments, result) in enumerate(uses):
            asking = {
                "role": "assistant",
                "tool_calls": [{"id": f"c{number}", "name": tool, "args": arguments}],
            }
            calls.append(self._call(messages, asking, "tool_calls"))
            span = {
                "id": f"tool-{number}",
                "span_type": "tool",
                "name": tool,
                "input": arguments,
                "output": result,
            }
            spans.append(span | self._lasting(0.3))
            messages = [*messages, asking, {"role": "tool", "tool_call_id": f"c{number}", "content": result}]
        is_cut = topic is _MANUAL and luck < 0.12
        answer = answer[:24] if is_cut else answer
        calls.append(
            self._call(messages, {"role": "assistant", "content": answer}, "length" if is_cut else "stop")
        )
        times = {"started_at": began.isoformat(), "ended_at": self._clock.isoformat()}
        self._clock += timedelta(seconds=30)
        run = {"id": str(uuid4()), "agent_name": HELPDESK, "source_type": "demo", "environment": "production"}
        return (
            run | times | {"user_input": question, "final_output": answer, "spans": spans, "llm_calls": calls}
        )

    def _call(self, messages: list[Json], output: Json, finish_reason: str) -> Json:
        system = f"You are a shop's help desk. The time is {self._clock:%Y-%m-%d %H:%M:%S}.\n{_POLICY}"
        sent = [{"role": "system", "content": system}, *messages]
        return self._lasting(1 + self._random.random()) | {
            "provider": "openai",
            "model_name": "gpt-4.1",
            "rendered_input": sent,
            "output": output,
            "input_tokens": len(json.dumps(sent)) // _CHARS_A_TOKEN,
            "cache_read_tokens": 0,
            "output_tokens": len(json.dumps(output)) // _CHARS_A_TOKEN,
            "finish_reason": finish_reason,
        }

    def _lasting(self, seconds: float) -> Json:
        began, self._clock = self._clock, self._clock + timedelta(seconds=seconds)
        return {"started_at": began.isoformat(), "ended_at": self._clock.isoformat()}
