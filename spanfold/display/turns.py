"""Messages with each tool call beside its result."""

from dataclasses import dataclass
from typing import NamedTuple

from spanfold.model.message import Message, ToolRequest


@dataclass(slots=True)
class Exchange:
    request: ToolRequest
    result: Message | None = None


class Turn(NamedTuple):
    message: Message
    exchanges: list[Exchange]


def turns(messages: list[Message]) -> list[Turn]:
    shown: list[Turn] = []
    for message in messages:
        if message.role == "tool" and shown and (asked := _request_for(message, shown[-1].exchanges)):
            asked.result = message
        else:
            shown.append(Turn(message, [Exchange(request) for request in message.tool_calls]))
    return shown


def _request_for(result: Message, exchanges: list[Exchange]) -> Exchange | None:
    for exchange in exchanges:
        request = exchange.request
        has_ids = request.id and result.tool_call_id
        if not exchange.result and (
            request.id == result.tool_call_id if has_ids else result.name in (None, request.name)
        ):
            return exchange
    return None
