"""One request to a provider. Nothing that it returns or raises holds the credential."""

import asyncio
import re
from dataclasses import replace
from importlib import import_module

from pydantic import TypeAdapter

from spanfold.errors import InvalidError
from spanfold.mapping.content.json_values import to_text
from spanfold.mapping.redaction.credentials import MASK
from spanfold.mapping.scalars import dig
from spanfold.model.message import Message
from spanfold.model.provider import PROVIDERS
from spanfold.providers.history import completed_history
from spanfold.providers.shapes import Answer, Prompt

_MESSAGE = TypeAdapter(Message)
# A provider may quote the start or the end of a key that it refuses.
_TELLING_CHARS = 8


class NotTakenError(InvalidError):
    """The provider takes no call just now, whatever the prompt: it is busy or down, or refuses the key."""

    def __init__(self, message: str, retry_after: float | None, is_passing: bool) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_passing = is_passing
        """False if someone has to mend the key, the account or the model's name."""


class BrokenOffError(InvalidError):
    """The provider failed during the call. That may pass, or be this prompt's doing."""


class UnansweredError(BrokenOffError):
    """The provider took too long."""


async def ask(url: str, secret: str, prompt: Prompt, seconds: float) -> Answer:
    """Raises InvalidError with the provider's own reason. Cancelling it ends the request."""
    provider = prompt.choice.provider
    name = PROVIDERS[provider]
    messages, tools = completed_history(prompt.messages, prompt.tools)
    if not messages:
        raise InvalidError("Write a message first.")
    # The clients take seconds to load and tens of megabytes, so a server that calls no model never loads
    # them.
    client, calling = [
        await asyncio.to_thread(import_module, f"{__package__}.{each}") for each in (provider, "calling")
    ]
    try:
        async with asyncio.timeout(seconds):
            answer: Answer = await calling.call(
                client, url, secret, prompt._replace(messages=messages, tools=tools)
            )
    except TimeoutError:
        raise UnansweredError(f"{name} did not answer within {seconds:g} s.") from None
    except Exception as error:
        raise _refusal(error, _without_the_key(_in_words(name, error), secret)[:1000]) from None
    # A local server takes any word for a key, and masking that word would spoil the answer.
    if len(secret) < 12:
        return answer
    return replace(
        answer, message=_MESSAGE.validate_json(to_text(answer.message).replace(to_text([secret])[2:-2], MASK))
    )


def _refusal(error: Exception, words: str) -> InvalidError:
    from pydantic_ai import exceptions as kinds

    passing = kinds.ModelRateLimitError | kinds.ModelUnavailableError | kinds.ModelConnectionError
    lasting = kinds.ModelAuthenticationError | kinds.ModelQuotaExceededError | kinds.ModelNotFoundError
    if isinstance(error, kinds.ModelServerError | kinds.ModelTimeoutError):
        return BrokenOffError(words)
    if isinstance(error, passing | lasting):
        return NotTakenError(words, error.retry_after, isinstance(error, passing))
    return InvalidError(words)


def _in_words(name: str, error: BaseException) -> str:
    if status := getattr(error, "status_code", None):
        body = getattr(error, "body", None)
        reason = to_text(dig(body, "error", "message") or dig(body, "message") or body or "no reason")
        return (
            f"{name} refused your key: {reason}" if status == 401 else f"{name} answered {status}: {reason}"
        )
    cause = error
    while cause.__cause__:
        cause = cause.__cause__
    told = dict.fromkeys(str(each) or type(each).__name__ for each in (error, cause))
    return f"The call to {name} failed: {' '.join(told)}"


def _without_the_key(text: str, secret: str) -> str:
    ends = "|".join(map(re.escape, (secret[:_TELLING_CHARS], secret[-_TELLING_CHARS:])))
    return " ".join(MASK if re.search(ends, word) else word for word in text.split())
