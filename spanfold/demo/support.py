"""A made-up week of a shop's support agent, with a release half-way through.

That release gives better answers, but its prompt is twice as long and its refund tool often fails.
"""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any, NamedTuple
from uuid import uuid4

Json = dict[str, Any]

SUPPORT = "demo-support"
PROMPTS = (
    "You are the support agent of a shop. Answer briefly.",
    "You are the support agent of a shop. Look things up before you answer, and say so when a tool fails.",
)
SKILLS = [
    {
        "name": "demo-refunds",
        "description": "When and how to refund.",
        "body_markdown": "Refund within 30 days.",
    },
    {
        "name": "demo-shipping",
        "description": "Delivery times.",
        "body_markdown": "Parcels take two to four days.",
    },
]
_SKILL_HASHES = {
    each["name"]: "sha256:" + sha256(each["body_markdown"].encode()).hexdigest() for each in SKILLS
}
RELEASES = ("1.4.0", "1.5.0")
_CUSTOMERS = ("acme", "acme", "acme", "globex", "globex", "initech")
_USERS_A_CUSTOMER = 6
_USUAL_FAULT_RATE, _BROKEN_FAULT_RATE = 0.046, 0.36
_SESSIONS_A_RELEASE = 200
_RELEASE = timedelta(days=3.5)


class _Case(NamedTuple):
    question: str
    tool: str
    result: Json
    answer: str
    skill: str | None = None


_CASES = (
    _Case(
        "Where is my order {}?",
        "find_order",
        {"status": "shipped", "due": "Friday"},
        "Order {} has shipped, and arrives on Friday.",
        "demo-shipping",
    ),
    _Case(
        "The lamp in {} came broken. Can I get my money back?",
        "refund_order",
        {"refunded": 49.9},
        "I have refunded $49.90 for {}. It takes three days to show.",
        "demo-refunds",
    ),
    _Case(
        "Please send {} to my office instead.",
        "change_address",
        {"changed": True},
        "Done: {} now goes to your office.",
    ),
    _Case(
        "¿Ya salió mi pedido {}?",
        "find_order",
        {"status": "packing"},
        "Todavía no: estamos empaquetando el pedido {}.",
    ),
)
_REVIEW = _Case(
    "Is the refund for {} within policy?", "find_order", {"age_days": 12}, "Yes: {} is 12 days old."
)
_SEARCH = _Case("Which lamps are like the one in {}?", "search_catalog", {"hits": 3}, "Three lamps match {}.")
_FAULTS = ("ConnectionError: the order service closed the connection", "HTTP 503 from the order service")
_NEW_FAULT = "TimeoutError: no answer from the payment service for {} after 5000 ms"


def manifest(release: int) -> Json:
    components: list[Json] = [
        {
            "component_type": "tool",
            "component_name": tool,
            "content_hash": (version := f"{tool}-{release if tool == 'refund_order' else 0}"),
            "schema_json": {"input_schema_hash": version},
        }
        for tool in ("find_order", "refund_order", "change_address")
    ]
    components.append(
        {"component_type": "model", "component_name": "default", "schema_json": {"model": "gpt-4o"}}
    )
    return {"agent_name": SUPPORT, "components": components, "is_closed_world": True}


class Week:
    def __init__(self) -> None:
        self._random = random.Random(7)
        self._began = datetime.now(UTC) - 2 * _RELEASE - timedelta(minutes=10)
        self._clock = self._began
        self._dimensions: Json = {}

    def runs(self, release: int, saved: Json, manifest_id: str) -> Iterator[Json]:
        chance = self._random
        prompt = {
            "agent": SUPPORT,
            "source": "decimalai",
            "version": saved["version_number"],
            "content_hash": saved["content_hash"],
        }
        for when in sorted(chance.random() for _ in range(_SESSIONS_A_RELEASE)):
            self._clock = self._began + _RELEASE * (release + when)
            order, session = f"A-{chance.randrange(100, 999)}", f"chat-{uuid4().hex[:6]}"
            customer = chance.choice(_CUSTOMERS)
            self._dimensions = {
                "user_id": f"{customer}-{chance.randrange(_USERS_A_CUSTOMER) + 1}",
                "environment": "production",
                "release": RELEASES[release],
                "tags": [chance.choice(("web", "web", "mobile"))],
                "metadata": {"customer": customer},
            }
            if chance.random() < 0.3:
                yield self._run(
                    "demo-catalog", "gemini-2.5-flash", "Find products.", _SEARCH, order, _USUAL_FAULT_RATE
                )
            for turn, case in enumerate(chance.sample(_CASES, chance.randint(1, 3))):
                fault_rate = (
                    _BROKEN_FAULT_RATE if release and case.tool == "refund_order" else _USUAL_FAULT_RATE
                )
                run = self._run(SUPPORT, "gpt-4o", PROMPTS[release], case, order, fault_rate)
                run |= {
                    "session_id": session,
                    "turn_index": turn,
                    "manifest_id": manifest_id,
                    "prompt": prompt,
                }
                loaded = [case.skill] if case.skill else []
                run |= {
                    "skills_offered_in_prompt": [skill["name"] for skill in SKILLS],
                    "skills_delivered": loaded,
                    "skills_loaded_by_agent": loaded,
                    "active_skills": [{"name": name, "hash": _SKILL_HASHES[name]} for name in loaded],
                }
                if run["status"] != "error" and chance.random() < 0.8:
                    score = round(chance.triangular(0.15, 1, 0.95 if release else 0.5), 2)
                    run["eval_scores"] = [{"name": "helpfulness", "score": score}]
                yield run
                if case.tool == "refund_order" and run["status"] == "success":
                    review = self._run(
                        "demo-refund-review", "claude-sonnet-4-5", "Check refunds.", _REVIEW, order, 0
                    )
                    yield review | {"parent_trace_id": run["id"]}

    def _run(self, agent: str, model: str, system: str, case: _Case, order: str, fault_rate: float) -> Json:
        """The model asks for a tool. If that fails, the run ends there or the model apologises."""
        faults = (
            _FAULTS if fault_rate <= _USUAL_FAULT_RATE else (*_FAULTS[:1], *[_NEW_FAULT.format(order)] * 7)
        )
        fault = self._random.choice(faults) if self._random.random() < fault_rate else None
        gives_up, question = fault is not None and self._random.random() < 0.7, case.question.format(order)
        answer = (
            "I cannot reach the order system just now. Please try again soon."
            if fault
            else case.answer.format(order)
        )
        sent: list[Json] = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        asking = {
            "role": "assistant",
            "tool_calls": [{"id": "call_1", "name": case.tool, "args": {"order": order}}],
        }
        began = self._clock.isoformat()
        calls = [self._call(model, sent, asking)]
        tool = {
            "id": "tool",
            "parent_span_id": "agent",
            "span_type": "tool",
            "name": case.tool,
            "input": {"order": order},
        }
        tool |= self._lasting(0.1, 0.6) | (
            {"status": "error", "error_message": fault} if fault else {"output": case.result}
        )
        if not gives_up:
            result = {"role": "tool", "tool_call_id": "call_1", "content": fault or case.result}
            calls.append(self._call(model, [*sent, asking, result], {"role": "assistant", "content": answer}))
        times = {"started_at": began, "ended_at": self._clock.isoformat()}
        self._clock += timedelta(seconds=40)
        ending = (
            {"status": "error", "error_message": fault}
            if gives_up
            else {"status": "degraded" if fault else "success", "final_output": answer}
        )
        root = {
            "id": "agent",
            "span_type": "agent",
            "name": agent,
            "input": question,
            "output": ending.get("final_output"),
        }
        run = {"id": str(uuid4()), "agent_name": agent, "source_type": "demo", "user_input": question}
        return run | self._dimensions | times | ending | {"spans": [root | times, tool], "llm_calls": calls}

    def _call(self, model: str, sent: list[Json], output: Json) -> Json:
        return self._lasting(0.4, 1.8) | {
            "span_id": "agent",
            "provider": {"gpt": "openai", "claude": "anthropic", "gemini": "google"}[model.partition("-")[0]],
            "model_name": model,
            "temperature": 0.2,
            "rendered_input": sent,
            "output": output,
            "input_tokens": (2400 if sent[0]["content"] == PROMPTS[1] else 1000)
            + 100 * len(sent)
            + self._random.randrange(200),
            "time_to_first_token_ms": self._random.randrange(150, 400),
            "output_tokens": self._random.randrange(20, 120),
            "finish_reason": "tool_calls" if "tool_calls" in output else "stop",
        }

    def _lasting(self, shortest: float, longest: float) -> Json:
        began = self._clock
        self._clock += timedelta(seconds=self._random.uniform(shortest, longest))
        return {"started_at": began.isoformat(), "ended_at": self._clock.isoformat()}
