"""Turns a request with posted runs into records, rejecting each run that cannot be kept on its own."""

import time
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from msgspec import Raw
from msgspec.json import decode
from pydantic import ValidationError

from spanfold.errors import InvalidError, TooLargeError
from spanfold.ingest.batch import Batch, Read, read_batch, read_span
from spanfold.ingest.limits import MAX_POSTED_RUNS, MAX_REQUEST_RECORDS
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.faults import log_fault
from spanfold.mapping.posted.shapes import foreign_shape, problems_in_words
from spanfold.mapping.posted.spans import SCOPE, run_spans
from spanfold.mapping.remarks import imported_annotations, logs_request
from spanfold.mapping.scalars import as_dict, as_label, as_list
from spanfold.model.posted import ItemError, Layout, PostedRun, Receipt
from spanfold.model.record import RecordColumns
from spanfold.model.schema import problems
from spanfold.otlp.envelope import own_origin, read_origin
from spanfold.otlp.json_text import json_lines, parse_body, parse_line, refuse_dense_json
from spanfold.otlp.rejections import Rejection
from spanfold.otlp.signals import LOGS

_TOO_MANY = (
    f"the request is over the limit of {MAX_POSTED_RUNS:,} runs, or of {MAX_REQUEST_RECORDS:,} runs, "
    "spans and model calls together; send fewer"
)


class PostJob(NamedTuple):
    body: bytes
    layout: Layout
    defaults: dict[str, Any]
    """Values for the fields that a run leaves out."""


class DecodedRun(NamedTuple):
    place: int
    """Its place in the request."""
    receipt: Receipt
    records: RecordColumns


class DecodedRuns(NamedTuple):
    runs: list[DecodedRun]
    errors: list[ItemError]
    unmapped: int


def read_runs(job: PostJob, known: Knowledge) -> DecodedRuns:
    runs, errors, unmapped = [], [], 0
    for index, item in _within_limits(_items(job)):
        stated_id = as_label(as_dict(item).get("id"))
        if problem := _why_it_is_no_run(item, job):
            detail = problems([{"loc": (), "msg": problem, "type": "value_error"}], "body")
            errors.append(ItemError(index, stated_id, "invalid_trace", problem, detail))
            continue
        if isinstance(item, dict):
            item |= {key: value for key, value in job.defaults.items() if item.get(key) is None}
        try:
            receipt, batch = _read_run(item, known)
        except ValidationError as invalid:
            detail = problems(invalid.errors(), "body")
            errors.append(ItemError(index, stated_id, "invalid_trace", problems_in_words(detail), detail))
        except Exception as error:
            log_fault("read a posted run, so it was rejected", error)
            detail = problems([{"loc": (), "msg": Rejection.FAULT.value, "type": "value_error"}], "body")
            errors.append(ItemError(index, stated_id, "server_fault", Rejection.FAULT.value, detail))
        else:
            runs.append(DecodedRun(index, receipt, batch.columns()))
            unmapped += batch.unmapped
    return DecodedRuns(runs, errors, unmapped)


def _why_it_is_no_run(item: Any, job: PostJob) -> str | None:
    if isinstance(item, ValueError):
        return str(item)
    return foreign_shape(as_dict(item), has_default_agent="agent_name" in job.defaults)


def _items(job: PostJob) -> Iterator[tuple[int, Any]]:
    """Each run as parsed, or why it could not be, with its place."""
    if job.layout == "lines":
        refuse_dense_json(job.body)
        for number, line in json_lines(BytesIO(job.body)):
            yield number, parse_line(line)
        return
    document = _document(job)
    if job.layout == "bulk" and not isinstance(document := as_dict(document).get("traces"), list):
        raise InvalidError("expected an object with an array of runs under this key", "body", "traces")
    if job.layout == "array" and not isinstance(document, list):
        raise InvalidError("expected an array of runs", "body")
    yield from enumerate([document] if job.layout == "one" else document)


def _document(job: PostJob) -> Any:
    try:
        return parse_body(job.body)
    except InvalidError:
        # The fault may be one run's alone, such as nesting too deep or text that is not UTF-8.
        with suppress(msgspec.MsgspecError, RecursionError, LookupError, UnicodeError):
            if job.layout != "one":
                listed = (
                    job.body if job.layout == "array" else decode(job.body, type=dict[str, Raw])["traces"]
                )
                runs = [
                    parse_line(bytes(run).decode(errors="surrogateescape"))
                    for run in decode(listed, type=list[Raw])
                ]
                return runs if job.layout == "array" else {"traces": runs}
        raise


def _within_limits(items: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
    kept, records = [], 0
    for index, item in items:
        kept.append((index, item))
        records += 1 + sum(len(as_list(as_dict(item).get(key))) for key in ("spans", "llm_calls"))
        if len(kept) > MAX_POSTED_RUNS or records > MAX_REQUEST_RECORDS:
            raise TooLargeError(_TOO_MANY)
    return kept


def _read_run(item: Any, known: Knowledge) -> tuple[Receipt, Batch]:
    run = PostedRun.model_validate(item)
    run_id, batch = run.id or uuid4(), Batch()
    origin = read_origin(origin_bytes := known.redactor.origin(own_origin(SCOPE, run.agent_name)))
    for span in run_spans(run_id.bytes, run, item, time.time_ns()):
        payload = span.SerializeToString()
        read = read_span(known, payload, origin)
        assert isinstance(read, Read), read
        batch.add(read, origin_bytes)
    if listed := as_list(item.get("annotations")):
        batch.records += read_batch(
            LOGS, logs_request(imported_annotations(run_id.bytes, listed)), known
        ).records
    receipt = Receipt(
        str(run_id), str(run_id), run.agent_name, len(run.spans or ()), len(run.llm_calls or ())
    )
    return receipt, batch
