"""Reduces one record, alone, to its facts."""

import logging
from typing import Any, NamedTuple

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from spanfold.config.redaction import Redaction
from spanfold.mapping.attribute_names import EVENT_PREFIX, MEDIA_EVENT, MEDIA_ID
from spanfold.mapping.content.gist import (
    answer_in,
    excerpt,
    first_reply,
    last_user_text,
    question_before,
    question_in,
    raw_text,
    without_template,
)
from spanfold.mapping.content.histories import ParsedHistories
from spanfold.mapping.content.messages import as_items
from spanfold.mapping.facts import CallFacts, Facts, Kind, call_key
from spanfold.mapping.first_token import first_token_ms
from spanfold.mapping.interpret import read_record
from spanfold.mapping.prices.book import PriceBook
from spanfold.mapping.prices.charges import add_price
from spanfold.mapping.prices.sellers import likely_provider
from spanfold.mapping.reading import Reading
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.mapping.roots import has_remote_parent
from spanfold.mapping.rules.mappings import NO_MAPPINGS, Mappings
from spanfold.mapping.scalars import (
    MAX_LABEL_CHARS,
    as_count,
    as_dict,
    as_label,
    as_number,
    as_session,
    dig,
    first_of,
)
from spanfold.mapping.skills.matcher import NO_SKILLS, SkillMatcher
from spanfold.mapping.skills.observed import add_observed
from spanfold.mapping.source import Source
from spanfold.mapping.usage import differs_from_its_total, usage_in
from spanfold.mapping.vocabulary import finish_reason, provider_name
from spanfold.model.trace import ERROR_CHARS, RUN_TEXT_CHARS

logger = logging.getLogger(__name__)

_CHAT, _TOOL, _OTHER = Kind.CHAT, Kind.TOOL, Kind.OTHER
_CALLS = (Kind.CHAT, Kind.EMBEDDING)
_CONTAINERS, _NO_STEPS = (Kind.AGENT, Kind.WORKFLOW), (Kind.OTHER, Kind.WORKFLOW)
_SUCCEEDED = Status.STATUS_CODE_OK
_MAX_SECONDS = 30 * 86_400


class Knowledge(NamedTuple):
    """What the server knows at a record's arrival."""

    prices: PriceBook
    skills: SkillMatcher = NO_SKILLS
    redactor: Redactor = Redactor(Redaction())
    histories: ParsedHistories | None = None
    mappings: Mappings = NO_MAPPINGS


def log_time(record: LogRecord) -> int:
    return record.time_unix_nano or record.observed_time_unix_nano


def span_facts(span: Span, source: Source, known: Knowledge) -> tuple[Facts, Reading]:
    end = span.end_time_unix_nano
    start = span.start_time_unix_nano or end
    facts = Facts(
        span.span_id,
        start,
        end - start if end > start else 0,
        b"" if source.is_root else span.parent_span_id,
        not source.is_root and has_remote_parent(span),
    )
    reading = _fill(facts, source, known)
    # Some emitters set the status to OK before they know how the step ended, and then tell in their own way.
    is_told = reading.failed and (reading.error is not None or span.status.code != _SUCCEEDED)
    if (source.failure is not None or is_told) and not reading.is_control_flow:
        _add_error(facts, source, reading)
    return facts, reading


def log_facts(record: LogRecord, source: Source, known: Knowledge, rank: int) -> tuple[Facts, Reading]:
    """`rank` is the record's place among those of its request that have the same span and time."""
    time = log_time(record)
    facts = Facts(record.span_id, time)
    reading = _fill(facts, source, known)
    facts.log_position = (as_count(reading.message_index) or 0, time, 0 if reading.role.step else rank)
    if source.name == MEDIA_EVENT:
        facts.media_id = as_label(source.attributes.get(MEDIA_ID))
    if reading.failed and not reading.is_control_flow:
        _add_error(facts, source, reading)
    return facts, reading


def _fill(facts: Facts, source: Source, known: Knowledge) -> Reading:
    facts.name = source.name[:MAX_LABEL_CHARS]
    facts.scope = source.origin.scope[:MAX_LABEL_CHARS]
    facts.service = as_label(source.origin.resource.get("service.name"))
    try:
        reading = read_record(source, known.mappings, known.histories)
        _add_reading(facts, reading)
        if facts.kind in _NO_STEPS and source.mentions(b"gen_ai."):
            facts.is_genai = any(name.startswith(EVENT_PREFIX) for name in source.attributes)
        _add_call(facts, reading, source, known.prices)
        _add_gist(facts, reading, source)
        add_observed(facts, reading, source, known.skills)
    except Exception:
        # A fault of ours must not cost the record: it is stored whole, with the facts gathered so far.
        logger.exception("could not map a record named %r from %r", facts.name, facts.scope)
        facts.unmapped = True
        return Reading()
    return reading


def _add_reading(facts: Facts, reading: Reading) -> None:
    kind = facts.kind = reading.kind
    facts.span_type = reading.span_type
    facts.agent_name = as_label(reading.agent_name)
    facts.session_id = as_session(reading.session_id) if reading.session_id else None
    facts.session_is_guessed = reading.session_is_guessed
    if reading.trace_name:
        facts.trace_name = as_label(reading.trace_name)
    facts.role, facts.is_marked_as_root = reading.role, reading.is_marked_as_root
    if reading.name:
        facts.name = as_label(reading.name) or facts.name
    if reading.seconds and 0 < (seconds := as_number(reading.seconds) or 0) < _MAX_SECONDS:
        facts.duration = min(round(seconds * 10**9), end := facts.end)
        facts.start = end - facts.duration
    facts.labels, facts.skills = reading.labels, reading.skills
    facts.posted, facts.scores, facts.decision = reading.posted, reading.scores, reading.decision
    facts.annotation, facts.unread, facts.mapped = reading.annotation, reading.unread, reading.mapped
    if kind is _TOOL:
        facts.tool_name = as_label(reading.tool_name) or facts.name
        facts.tool_call_id = as_label(reading.tool_call_id)
    if reading.seen_finish:
        response_id, reason = as_label(reading.seen_finish[0]), finish_reason(reading.seen_finish[1])
        facts.seen_finish = (response_id, reason) if response_id and reason else None


def _add_gist(facts: Facts, reading: Reading, source: Source) -> None:
    kind = reading.kind
    if facts.call and (kind is _CHAT or (source.is_log and kind is _OTHER)):
        _add_exchange(facts, facts.call, reading)
    facts.gist_is_guessed = reading.gist_is_guessed
    if kind in _CONTAINERS or (
        kind is _OTHER and (source.is_root or facts.is_an_entry or facts.gist_is_guessed)
    ):
        facts.question = excerpt(reading.question or question_in(reading.input), RUN_TEXT_CHARS)
        facts.answer = excerpt(answer_in(reading.output), RUN_TEXT_CHARS)
        if facts.question is None:
            facts.raw_input = excerpt(raw_text(reading.input), RUN_TEXT_CHARS)
        if facts.answer is None:
            facts.raw_output = excerpt(raw_text(reading.output), RUN_TEXT_CHARS)


def _add_call(facts: Facts, reading: Reading, source: Source, prices: PriceBook) -> None:
    if not (reading.kind in _CALLS or reading.counts or (source.is_log and reading.kind is _OTHER)):
        return
    time = facts.start
    asked, answered = as_label(reading.request_model), as_label(reading.response_model)
    call = CallFacts(
        asked,
        answered,
        provider_name(reading.provider),
        None,
        as_label(reading.response_id),
        finish_reason(reading.finish_reason),
        usage=usage_in(reading) if reading.counts else None,
    )
    if call.usage and differs_from_its_total(call.usage, reading.counts):
        reading.doubts += ("totals_differ",)
    call.omits_an_empty_cache = reading.omits_an_empty_cache and "cache_read" not in reading.counts
    if call.provider is None and (model := answered or asked):
        call.likely_provider = likely_provider(model)
    call.ends_early, call.first_token_ms = (
        reading.ends_early,
        first_token_ms(source, reading, time, facts.duration),
    )
    add_price(call, source, reading, time, prices)
    facts.call = call


def _add_exchange(facts: Facts, call: CallFacts, reading: Reading) -> None:
    messages = history.possible_questions if (history := reading.history) else reading.input
    facts.question = excerpt(reading.question or without_template(last_user_text(messages)), RUN_TEXT_CHARS)
    if earlier := excerpt(question_before(reading.input), RUN_TEXT_CHARS):
        facts.earlier_question = call_key(earlier)
    if reading.output:
        answer, requests = first_reply(reading.output)
        if requests:
            call.tool_names = tuple([name for name, _ in requests])
            call.tool_keys = tuple([call_key(call_id or "") for _, call_id in requests])
        facts.answer = excerpt(answer, RUN_TEXT_CHARS)
        if call.finish_reason is None:
            items = map(as_dict, as_items(reading.output)[:10])
            reasons = (first_of(item, "finish_reason", "stop_reason") for item in items)
            call.finish_reason = finish_reason(next(filter(None, reasons), None))


def _add_error(facts: Facts, source: Source, reading: Reading) -> None:
    exception: dict[str, Any] = next(
        (event.attributes for event in reversed(source.events) if event.name == "exception"), {}
    )
    candidates = (
        source.failure,
        reading.error,
        exception.get("exception.message"),
        exception.get("exception.type"),
        source.attributes.get("error.message"),
        source.attributes.get("error.type"),
    )
    facts.error = next((str(text) for text in candidates if text), "")[:ERROR_CHARS]
    posted_code = dig(reading.posted_object, "error_code")
    facts.error_type = as_label(
        exception.get("exception.type") or source.attributes.get("error.type") or posted_code
    )


def user_as_stored(user_id: str, known: Knowledge) -> str:
    return known.redactor.user_id(user_id)[:MAX_LABEL_CHARS]
