"""The recorded cases, and their comparison with what the API returns."""

import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from spanfold.otlp.envelope import Request
from spanfold.otlp.json_request import to_protobuf
from spanfold.otlp.signals import LOGS, TRACES
from tests.support.server import JSON, PROTOBUF

SIGNALS = {"traces": TRACES, "logs": LOGS}
_SAME_KEY = ("agent_name", "status", "complete", "session_id", "input_tokens", "output_tokens")
_SAME_CALL_KEY = (
    "model_name",
    "provider",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_creation_tokens",
    "finish_reason",
)


class Sent(NamedTuple):
    body: bytes
    signal: str = "traces"
    content_type: str = PROTOBUF

    @property
    def protobuf(self):
        signal = SIGNALS[self.signal]
        is_json = self.content_type == JSON
        return to_protobuf(self.body, signal.request_type, signal.record_type) if is_json else self.body

    def one_record_each(self):
        for group in Request.FromString(self.protobuf).groups:
            for scope in group.scopes:
                for record in scope.records:
                    single = {
                        "resource": group.resource,
                        "scopes": [{"scope": scope.scope, "records": [record]}],
                    }
                    yield Sent(Request(groups=[single]).SerializeToString(), self.signal)

    def in_pieces(self, most):
        """Protobuf requests laid end to end are one request."""
        singles = [single.body for single in self.one_record_each()]
        most = max(most, len(singles) if len(singles) < 20 else 0)
        return [Sent(b"".join(singles[start::most]), self.signal) for start in range(min(most, len(singles)))]


class Case:
    def __init__(self, folder):
        self.name = folder.name
        expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
        self.runs, self.not_runs = expected["runs"], expected["not_runs"]
        self.group, self.not_on_wire = folder.parent.name, expected.get("not_on_wire", [])
        self.requests = [
            Sent(file.read_bytes(), file.name.split(".")[1], JSON if file.suffix == ".json" else PROTOBUF)
            for file in sorted(folder.glob("[0-9]*"))
        ]

    def __repr__(self):
        return self.name


_FOLDER = Path(__file__).parents[1] / "recordings"
EVERY_CASE = [Case(file.parent) for file in sorted(_FOLDER.rglob("expected.json"))]
CASES = [Case(file.parent) for file in sorted(_FOLDER.glob("*/expected.json"))]
"""The Python frameworks and instrumentors, in which each run is one trace."""
INFERRED = [each for each in EVERY_CASE if each.group == "inferred"]
NEEDING_A_MAPPING = [Case(folder) for folder in sorted(_FOLDER.with_name("needing_a_mapping").iterdir())]


def case(name):
    return next(each for each in (*EVERY_CASE, *NEEDING_A_MAPPING) if each.name == name)


def paired(case, rows):
    """Each expected run with the hex of its id. Where no trace names them, they are all of a session's."""
    in_order = sorted(rows, key=lambda run_id: rows[run_id]["started_at"])
    nameless = [run for run in case.runs if not run["trace_id"]]
    sessions = {run["session_id"] for run in nameless}
    found = [
        run_id for run_id in in_order if rows[run_id]["session_id"] in sessions and rows[run_id]["is_run"]
    ]
    assert len(found) == len(nameless)
    return [run | {"trace_id": run["trace_id"] or found.pop(0)} for run in case.runs]


def assert_detail_matches(expected, detail):
    assert len(detail["llm_calls"]) == len(expected.get("llm_calls", detail["llm_calls"]))
    actual = _row_facts(detail, expected) | {
        "span_count": len(detail["spans"]),
        "tools": sorted(
            (span["tool_name"], span["status"] == "error")
            for span in detail["spans"]
            if span["span_type"] == "tool"
        ),
        "llm_calls": [
            _only(_call_facts(call), wanted)
            for call, wanted in zip(detail["llm_calls"], expected.get("llm_calls", []), strict=False)
        ],
    }
    assert _only(actual, expected) == _comparable(expected)


def assert_row_matches(expected, row):
    wanted = {key: item for key, item in _comparable(expected).items() if key not in ("tools", "llm_calls")}
    assert _only(_row_facts(row, expected), wanted) == wanted
    assert row["llm_call_count"] == len(expected.get("llm_calls", range(row["llm_call_count"])))
    assert {tool["name"] for tool in expected.get("tools", [])} <= set(row["tool_names"])


def _comparable(expected):
    comparable = dict(expected)
    if "tools" in expected:
        comparable["tools"] = sorted((tool["name"], tool["error"]) for tool in expected["tools"])
    if "child_agents" in expected:
        comparable["child_agents"] = sorted(expected["child_agents"])
    if expected.get("cost_usd"):
        comparable["cost_usd"] = pytest.approx(expected["cost_usd"], rel=0.005)
    return comparable | (
        {"final_output": _spaced(expected["final_output"])} if "final_output" in expected else {}
    )


def _spaced(answer):
    """An answer that is JSON holds whatever its spacing."""
    return re.sub(r'(?<=[:,]) (?=["{\[\d])', "", answer) if answer and answer[0] in "{[" else answer


def _row_facts(row, expected):
    return {key: row[key] for key in (*_SAME_KEY, "span_count", "user_input", "total_tokens", "cost_usd")} | {
        "final_output": _spaced(row["final_output"]),
        "trace_id": row["id"].replace("-", ""),
        "child_agents": sorted(row["child_agents"]),
        "prompt": row["prompt"] and _only(row["prompt"], expected.get("prompt") or row["prompt"]),
    }


def _call_facts(call):
    return {key: call[key] for key in _SAME_CALL_KEY} | {
        "tool_calls": [tool["tool_name"] for tool in call["tool_calls"]],
        "input_roles": [message["role"] for message in call["rendered_input"]],
    }


def _only(actual, wanted):
    return {key: actual[key] for key in wanted}
