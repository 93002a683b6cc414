"""Reads the providers' and LangChain's own requests and responses. A dialect only says where they are."""

from typing import Any

from spanfold.mapping.payloads.requests import read_request
from spanfold.mapping.payloads.responses import Reply, read_response
from spanfold.mapping.reading import Reading
from spanfold.mapping.usage_keys import PARTS


def read_payloads(reading: Reading) -> None:
    """Completes a model call's reading from its `input`, `output` and `response`."""
    sent, produced = reading.input, reading.output
    if (type(sent) is dict or (type(sent) is list and sent and type(sent[0]) is list)) and (
        request := read_request(sent)
    ):
        reading.request, reading.input = request.fields, request.messages
        reading.system = reading.system or request.system
        reading.request_model = reading.request_model or request.model
    is_wrapped = type(produced) is dict or (
        type(produced) is list and produced and not _is_message(produced[0])
    )
    if is_wrapped and (reply := read_response(produced)):
        reading.response, reading.output = reading.response or produced, None
        _add_reply(reading, reply)
    elif reading.response and (reply := read_response(reading.response)):
        _add_reply(reading, reply)


def add_counts(reading: Reading, counts: dict[str, int]) -> None:
    """A payload's counts complete those of the attributes, unless the two tell of different things."""
    whole = counts.get("input", 0)
    uncached = whole - counts.get("cache_read", 0) - counts.get("cache_write", 0)
    if counts and "input" not in counts and "output" not in counts:
        reading.counts |= counts
    elif counts and reading.counts.get("input") in (None, whole, uncached):
        known = {name: count for name, count in reading.counts.items() if name != "total"}
        # A framework fills in 0 for a part that it does not know.
        reading.counts = (
            known | counts | {name: known[name] for name in PARTS if known.get(name) and not counts.get(name)}
        )


def _is_message(item: Any) -> bool:
    return type(item) is dict and "role" in item


def _add_reply(reading: Reading, reply: Reply) -> None:
    if reply.messages and (reply.is_exact or not reading.output):
        reading.output = reply.messages
    if reply.model and reply.model != reading.response_model:
        reading.request_model = reading.request_model or reading.response_model
        reading.response_model = reply.model
    reading.response_id = reading.response_id or reply.response_id
    reading.finish_reason = reading.finish_reason or reply.finish_reason
    reading.provider = reading.provider or reply.provider
    add_counts(reading, reply.counts)
