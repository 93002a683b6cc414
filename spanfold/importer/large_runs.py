"""A run that is too large to post, as the records that the server would have made of it.

A placeholder is posted first, so that the server says whether the id is free. The steps follow as OTLP.
The run's own span goes last. It has the placeholder's span id and ends later, so the fold takes it instead.
"""

import time
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from pydantic import ValidationError
from xxhash import xxh3_64

from spanfold.importer.items import LargeRun, Otlp
from spanfold.ingest.limits import MAX_REQUEST_BYTES, MAX_RUN_RECORDS
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.posted.outline import step_outline
from spanfold.mapping.posted.shapes import foreign_shape, problems_in_words
from spanfold.mapping.posted.spans import SCOPE, SpanMaker, digest_of, run_times
from spanfold.mapping.remarks import imported_annotations, logs_request
from spanfold.mapping.scalars import as_list
from spanfold.model.posted import IMPORT_DEFAULTS, STEP_KEYS, PostedRun
from spanfold.model.record import from_micros
from spanfold.model.schema import problems
from spanfold.otlp.envelope import join_request, own_origin
from spanfold.otlp.long_json import ArrayOnDisk
from spanfold.otlp.signals import LOGS, TRACES

UNFINISHED = "import_unfinished"
"""How a placeholder's `error_code` begins. A digest of the whole run follows."""

# A step must fit in one request, with room for the rest of its span.
_STEP_BYTES = MAX_REQUEST_BYTES - 2**20


class RunInPieces:
    def __init__(self, item: LargeRun, agent: str | None) -> None:
        """Reads all of the run, and raises ValueError with the reason if it cannot be stored."""
        defaults = IMPORT_DEFAULTS | ({"agent_name": agent} if agent else {})
        self._place = item.place
        self._fields = item.fields | {
            key: value for key, value in defaults.items() if item.fields.get(key) is None
        }
        outline, content_digest = _outline(self._fields)
        if problem := foreign_shape(outline | {"agent_name": item.fields.get("agent_name")}, bool(agent)):
            raise ValueError(problem)
        try:
            run = PostedRun.model_validate(outline)
        except ValidationError as invalid:
            raise ValueError(problems_in_words(problems(invalid.errors(), "body"))) from None
        assert run.id, "the reader gives every run an id"
        self.id = run.id
        # A second try must make the same placeholder, so this does not go by the clock.
        just_before = from_micros(max(min(run_times(run, outline, now=0)) // 1000 - 1, 1)).isoformat()
        self.placeholder = {
            "id": str(run.id),
            "agent_name": run.agent_name,
            "source_type": run.source_type,
            "status": "running",
            "error_code": f"{UNFINISHED}:{content_digest}",
            "started_at": just_before,
            "ended_at": just_before,
        }
        self._origin = own_origin(SCOPE, run.agent_name)
        self._maker = SpanMaker(run.id.bytes, run, outline, time.time_ns(), digest_of(self.placeholder))

    def requests(self) -> Iterator[Otlp]:
        """The steps and the annotations. Sending any of them again is harmless."""
        yield from map(self._request, self._maker.steps(self._fields))
        if listed := as_list(self._fields.get("annotations")):
            yield Otlp(self._place, LOGS, logs_request(imported_annotations(self.id.bytes, listed)))

    def last_request(self) -> Otlp:
        """Marks the run as whole, so it must wait until all the others are stored."""
        return self._request(self._maker.root())

    def _request(self, span: Span) -> Otlp:
        return Otlp(self._place, TRACES, join_request([(self._origin, [span.SerializeToString()])]))


def _outline(fields: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """The run without its steps' content, and a digest of the run with it."""
    arrays = {key: fields[key] for key in STEP_KEYS if isinstance(fields.get(key), list | ArrayOnDisk)}
    if 1 + sum(map(len, arrays.values())) >= MAX_RUN_RECORDS:
        raise ValueError(f"the run is over the limit of {MAX_RUN_RECORDS:,} spans and model calls together")
    outline: dict[str, Any] = fields | {key: [] for key in arrays}
    digest = xxh3_64(_checked_text("the run without its steps", outline))
    for key, steps in arrays.items():
        for index, step in enumerate(steps):
            digest.update(_checked_text(f"{key}.{index}", step))
            outline[key].append(step_outline(step))
    return outline, digest.hexdigest()


def _checked_text(name: str, value: Any) -> bytes:
    if len(text := to_text(value).encode()) > _STEP_BYTES:
        raise ValueError(f"{name} is over the limit of {_STEP_BYTES // 2**20} MiB")
    return text
