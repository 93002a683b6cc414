"""What the `text` filter finds in a record: its messages, tool arguments, tool results and errors."""

import re
import secrets
from collections.abc import Container, Iterator, Mapping
from functools import lru_cache
from typing import Any

from pyfastcdc import FastCDC
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from spanfold.mapping.content.gist import conversation_in
from spanfold.mapping.content.histories import History
from spanfold.mapping.content.json_values import decode_any_json, decode_json, to_text
from spanfold.mapping.content.media import json_without_media
from spanfold.mapping.content.messages import as_items, read_message, tool_output
from spanfold.mapping.facts import Facts, Kind
from spanfold.mapping.faults import log_fault
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_dict, as_list, dig
from spanfold.mapping.source import Source
from spanfold.model.search import MAX_TEXT_CHARS, text_form

# A prompt that grows by a little with each call is cut into pieces, most of which are then the same.
_PIECE_BYTES = 8192
# Each piece runs on into the next by the longest search, at the most bytes that a letter can take.
_OVERLAP_BYTES = 4 * MAX_TEXT_CHARS
_MAX_REMEMBERED_CHARS = 12 * 2**20
_MAX_REMEMBERED_PROMPT = 50_000
_MAX_ENCODINGS = 4
_CHAT, _TOOL = Kind.CHAT, Kind.TOOL
_ANSWERERS = ("assistant", "model")
_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-f]{2}|\\["'\\/bfnrt]""")
_ESCAPED = {f"\\{mark}": " " if mark.isalpha() else mark for mark in "\"'\\/bfnrt"}
# JSON, or Python's repr of a list, a dict or an object.
_IS_ENCODED = re.compile(r"""\s*(?:[\[{"']|\w+(?:\(|=['"]))""")


Searchable = tuple[Mapping[int, bytes], int]
"""A record's `texts` and `conversation`."""

_NOTHING: Searchable = {}, 0


class _Forms:
    """Each text's pieces in search form, by digest. Most texts come again with the next call."""

    def __init__(self) -> None:
        self._known: dict[bytes, dict[int, bytes]] = {}
        self._size = 0
        # Secret, so that no sender can make its text pass for another's.
        self._seed = secrets.randbits(64)

    def of(self, texts: list[str]) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for text in texts:
            key = xxh3_128_digest(text.encode(errors="replace"), self._seed)
            found |= self._known.get(key) or self._add(key, text)
        return found

    def _add(self, key: bytes, text: str) -> dict[int, bytes]:
        if self._size > _MAX_REMEMBERED_CHARS:
            self._known, self._size = {}, 0
        self._size += len(text) + 200
        if len(text) < 2 * _PIECE_BYTES and "\\" not in text and ";base64," not in text and " " in text[:256]:
            form = text_form(text).encode(errors="replace")
            pieces = self._known[key] = {xxh3_64_intdigest(form): form}
        else:
            pieces = self._known[key] = {xxh3_64_intdigest(piece): piece for piece in _pieces(text)}
        return pieces


in_search_form = _Forms().of


def searchable(facts: Facts, reading: Reading, source: Source) -> Searchable:
    if not (reading.input or reading.output or reading.system or facts.error or reading.posted_object):
        return _NOTHING
    try:
        questions: list[str] = []
        if (history := reading.history) and facts.kind is _CHAT:
            others = _system_texts(reading.system) + given_out(facts, reading, source)
            texts, questions = _caught_up(history).texts | in_search_form(others), history.questions
        else:
            texts = in_search_form(taken_in(facts, reading, questions) + given_out(facts, reading, source))
    except Exception as error:
        log_fault("make a record searchable", error)
        return _NOTHING
    if facts.role.splits:
        texts = _for_its_own_run(texts, questions, facts, reading, source)
    opening = facts.session_id or (questions[0] if questions else None)
    return texts, xxh3_64_intdigest(opening.encode(errors="replace")) >> 32 if opening else 0


def _for_its_own_run(
    texts: dict[int, bytes], questions: list[str], facts: Facts, reading: Reading, source: Source
) -> dict[int, bytes]:
    """A trace stores a text once for each digest, and the runs of a session may all say the same.

    So these digests are the record's own. Only the history of a call in the middle of a prompt is shared,
    since that prompt's earlier records have it too.
    """
    own: Container[int] = texts
    if facts.kind is _CHAT and (messages := as_items(reading.input or [])):
        answered = (at for at in reversed(range(len(messages))) if dig(messages[at], "role") in _ANSWERERS)
        new, asked = given_out(facts, reading, source), list[str]()
        _add_messages(messages[next(answered, 0) :], new, asked)
        own = texts if asked else in_search_form(new)
    shared, alone = (
        xxh3_64_intdigest("\0".join(questions).encode(errors="replace")),
        xxh3_64_intdigest(source.payload),
    )
    return {digest ^ (alone if digest in own else shared): text for digest, text in texts.items()}


def taken_in(facts: Facts, reading: Reading, questions: list[str]) -> list[str]:
    """Adds what the user said to `questions`."""
    texts = _system_texts(reading.system)
    if (value := reading.input) is not None:
        _add_value(facts, value, texts, questions)
    return texts


def _caught_up(history: History) -> History:
    texts: list[str] = []
    questions: list[str] = []
    _add_messages(history.messages[history.searched :], texts, questions)
    history.texts |= in_search_form(texts)
    history.questions += questions
    history.searched = len(history.messages)
    return history


def _system_texts(system: Any) -> list[str]:
    is_short = type(system) is str and len(system) < _MAX_REMEMBERED_PROMPT
    return [*(_known_instructions if is_short else _instructions)(system)] if system else []


def _instructions(system: Any) -> list[str]:
    texts: list[str] = []
    if not isinstance(dig(system := decode_json(system), 0, "role"), str):
        system = [{"role": "system", "parts": as_dict(system).get("parts") or as_items(system)}]
    _add_messages(system, texts, [])
    return texts


_known_instructions = lru_cache(maxsize=128)(_instructions)


def given_out(facts: Facts, reading: Reading, source: Source) -> list[str]:
    texts: list[str] = []
    if (value := reading.output) is not None:
        _add_value(facts, tool_output(value) if facts.kind is _TOOL else value, texts, [])
    if reading.posted_object:
        for call in map(as_dict, as_list(reading.posted_object.get("tool_calls"))):
            texts += [to_text(value) for value in (call.get("args"), call.get("result")) if value]
    if facts.error is not None:
        raised = [event.attributes for event in source.events if event.name == "exception"]
        told = [each.get(name) for each in raised for name in ("exception.type", "exception.message")]
        texts += [to_text(each) for each in (facts.error, source.failure, reading.error, *told) if each]
    return texts


def _add_value(facts: Facts, value: Any, texts: list[str], questions: list[str]) -> None:
    if facts.kind is _CHAT or (facts.call and facts.log_position):
        _add_messages(as_items(value), texts, questions)
    elif facts.kind is not _TOOL and (messages := conversation_in(value)) is not None:
        _add_messages(messages, texts, questions)
        if isinstance(value, dict) and "messages" in value and len(value) > 1:
            texts.append(to_text({name: each for name, each in value.items() if name != "messages"}))
    else:
        texts.append(to_text(value))


def _add_messages(items: list[Any], texts: list[str], questions: list[str]) -> None:
    for item in items:
        before = len(texts)
        if _add_plain(item, texts):
            if item["role"] == "user":
                questions += texts[before:]
            continue
        del texts[before:]
        for message in read_message(item, "user"):
            texts += filter(None, (message.content, message.reasoning))
            texts += [to_text(call.arguments) for call in message.tool_calls if call.arguments]
            texts += map(to_text, message.other_parts)
            if message.role == "user" and message.content:
                questions.append(message.content)


def _add_plain(item: Any, texts: list[str]) -> bool:
    """A short cut for the conventions' own shape. False for any other."""
    if type(item) is not dict or type(parts := item.get("parts")) is not list or "role" not in item:
        return False
    for part in parts:
        part_type = part.get("type") if type(part) is dict else None
        if part_type == "text" and type(text := part.get("content")) is str:
            texts.append(text)
        elif part_type == "tool_call" and (arguments := part.get("arguments")) is not None:
            texts.append(to_text(arguments))
        elif part_type == "tool_call_response" and type(text := part.get("response")) is str:
            texts.append(text)
        else:
            return False
    return "tool_calls" not in item


def _pieces(text: str) -> Iterator[bytes]:
    for spelling in _spellings(json_without_media(text) if len(text) > 256 or ";base64," in text else text):
        form = text_form(spelling).encode(errors="replace")
        if len(form) < 2 * _PIECE_BYTES:
            yield from filter(None, [form])
            continue
        for chunk in FastCDC(_PIECE_BYTES).cut_buf(form):
            # A cut may fall inside a letter.
            piece = form[chunk.offset : chunk.offset + chunk.length + _OVERLAP_BYTES]
            yield piece.decode(errors="ignore").encode()


def _spellings(text: str) -> Iterator[str]:
    """The text without its escapes. Where that still has some, they may be meant, so both are kept."""
    if "\\" not in text or not _IS_ENCODED.match(text):
        yield text
        return
    if decode_any_json(text) is text:
        # It only looks like JSON, or was cut short.
        yield text
    for _ in range(_MAX_ENCODINGS):
        yield (text := _ESCAPE.sub(_unescaped, text))
        if '\\"' not in text and "\\u" not in text and not (text.count('"{') + text.count('"[')):
            return
        if not _ESCAPE.search(text):
            return


def _unescaped(escape: re.Match[str]) -> str:
    if plain := _ESCAPED.get(escape[0]):
        return plain
    if escape[0][1] == "x":
        return chr(int(escape[0][2:], 16))
    return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", errors="replace")
