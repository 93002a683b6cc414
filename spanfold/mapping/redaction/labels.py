"""Finds the credentials that only a label gives away, as in `DB_PASSWORD=…` or `"client_secret": "…"`.

The same words are everywhere in code and prose, so the value must look the part too. How much it takes
depends on the label, and on whether the value is a literal or could be a name in code.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache

from ahocorasick_rs import AhoCorasick, Implementation

from spanfold.mapping.redaction.plausibility import has_digit, is_placeholder, is_prose, is_words


class Label(Enum):
    PASSWORD = auto()
    """Any text can be one."""
    KEY = auto()
    """A generated value, under a name that is used for nothing else."""
    TOKEN = auto()
    """A name with other uses too, so only a long and random value counts."""
    AUTHORIZATION = auto()
    COOKIE = auto()


# By the end of a name, in lower case with underscores between its words. The first that matches decides.
_NAMES = {
    Label.PASSWORD: r"pass_?(?:word|phrase)|(?<![a-z])passwd"
    r"|(?:db|mysql|pg|redis|smtp|mail|user|admin|root)_(?:pass|pwd)"
    r"|(?:client|app|consumer|api|jwt|session|signing|webhook|auth)_?secret",
    Label.KEY: r"(?<![a-z])(?:api|secret|(?:secret_?)?access|private|account|master|signing|encryption"
    r"|subscription|auth|admin|role)_?key|apikey|key_base"
    r"|(?:access|refresh|session|security|auth|bearer|api|bot|private)_?token",
    Label.TOKEN: r"(?<![a-z])(?:token|secret|auth)|_(?:pwd|pass)",
    Label.AUTHORIZATION: r"authorization",
    Label.COOKIE: r"(?<![a-z])cookies?",
}
_NAME_ENDS = [(label, re.compile(f"(?:{pattern})$")) for label, pattern in _NAMES.items()]
# These tokens mark a place in a list, or a piece of text.
_HARMLESS = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|resume|delta|marker|start"
    r"|starting|idempotency|request|client|change|lock|first|last|eos|bos|pad|unk|public_key)_token$"
)
_WORD_BREAK = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|[\W_]+")

_LAST_WORDS = (
    "password", "passwd", "passphrase", "pass", "pwd", "secret", "key", "key_base", "token", "auth",
    "authorization", "cookie", "cookies",
)  # fmt: skip
_SPELLINGS = [spelling for word in _LAST_WORDS for spelling in (word, word.upper(), word.title())]
# What can follow a name. The last is protobuf's tag for an attribute's value.
_AFTER_A_NAME = ('"', "'", "\\", ":", "=", "  ", " =", " :", "\t", "\n", "\r", ">", "`", "*", "\x12")
_ENDINGS = {spelling + after: len(spelling) for spelling in _SPELLINGS for after in _AFTER_A_NAME}
_PHRASES = (
    "bearer ",
    "Bearer ",
    "BEARER ",
    "earer%20",
    "--password ",
    "--token ",
    "--api-key ",
    "curl ",
    " login ",
)
HINTS = [*_ENDINGS, *_PHRASES]
"""A text with a labelled credential has one of these."""
PACKED_HINTS = [
    spelling.encode() + bytes([start])
    for spelling in _SPELLINGS
    for start in (*range(0xA1, 0xC0), 0xD9, 0xDA)
]
"""The same for MessagePack, where the byte that starts a string follows a name."""

_find_hints = AhoCorasick(HINTS, implementation=Implementation.DFA).find_matches_as_indexes
_NAME_START = re.compile(r"[\w.-]{1,60}", re.ASCII)
_QUOTE = r"""\\{0,15}["'`]"""
_SEPARATOR = re.compile(
    rf"""(?P<closed>{_QUOTE}\]?|\*\*)?
    (?: (?:\s|\\+n)*+ ,? \s*+ (?:{_QUOTE})? value (?:{_QUOTE})? [ ]?(?P<listed>[:=])[ ]?
      | (?P<sign> (?::[ ]?(?:str|string)(?=[ ]?=))?
                  [ \t]{{0,40}} (?::=|=>|[:=](?![=:])) (?:\*\*)? [ \t]{{0,40}} )
      | (?(closed),[ ]?(?=b?{_QUOTE})|(?P<tag>>)) )
    (?P<opened> \[?b?{_QUOTE} )?""",
    re.VERBOSE,
)
_KEY_TEXT = re.compile(r"(?:[\w.~+/%|-]|\\/|:(?=\w)){1,8192}+={0,3}", re.ASCII)
_BARE_TEXT = re.compile(r"""[^\s"'`\\]{1,300}+""")
_UP_TO_A_TAG = re.compile(r"[^<>\s]{1,300}+(?=</)")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.]*")
_ENDS_ITS_LINE = re.compile(r"""[ \t]*(?:[\r\n#"]|\\+[rn]|\Z)""")
# The quote after `Password:` may be the one that closes a string.
_CODE_GOES_ON = re.compile(r"""[\s,);\]]|\+[\w.]+[+)]|\.\w+\(""")
_MENTIONS_A_SECRET = re.compile("pass|pwd?|secret|token|key", re.IGNORECASE)
_SCHEME = re.compile(r"([A-Za-z][\w-]{1,20})(?: |%20)")
_COOKIES = re.compile(r"""[\w.-]+=[^\s;"'\\]*(?:; ?[\w.-]+(?:=[^;"'\\\r\n]*)?)*""", re.ASCII)
_IN_A_COMMAND = {
    "curl ": re.compile(r"""(?:[^\n]|\\\n){0,300}?(?<!\S)(?:-u|--user)[ =]\\*["']?[^\s:"']*:([^\s"'\\]+)"""),
    " login ": re.compile(r"\S+ password (?=\S*\d)([^\s\\]+)"),
}


@lru_cache(maxsize=4096)
def label_of(name: str) -> Label | None:
    words = _WORD_BREAK.sub("_", name[-60:]).lower()
    if _HARMLESS.search(words):
        return None
    return next((label for label, pattern in _NAME_ENDS if pattern.search(words)), None)


def secret_part(label: Label, value: str) -> int | None:
    """Where the secret begins in a literal value that has this label. None if it holds none."""
    if label is Label.AUTHORIZATION:
        return _authorization(value, is_whole=True)
    if label is Label.COOKIE:
        return 0 if _COOKIES.match(value) else None
    return 0 if _is_secret(label, value) else None


def find_labelled(text: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each."""
    covered = 0
    for index, start, end in _find_hints(text, overlapping=True):
        if start < covered:
            continue
        hint = HINTS[index]
        found = (
            _after_a_name(text, start + _ENDINGS[hint])
            if hint in _ENDINGS
            else _after_a_phrase(text, hint, end)
        )
        if found:
            covered = found[1]
            yield found


def _after_a_name(text: str, name_end: int) -> tuple[int, int] | None:
    name = _NAME_START.match(text[max(name_end - 60, 0) : name_end][::-1])[0][::-1]  # type: ignore[index]
    if text.endswith("\\", 0, name_end - len(name)):
        name = name[1:]
    if not (label := label_of(name)) or not (separator := _SEPARATOR.match(text, name_end)):
        return None
    start = separator.end()
    if label in (Label.AUTHORIZATION, Label.COOKIE):
        return _header(text, name, separator)
    if opened := separator["opened"]:
        # Two quoted words with a comma between are as often a list of names as a pair.
        if not (separator["sign"] or separator["listed"]):
            label = Label.TOKEN
        value = _quoted(text, start, opened)
        return (start, start + len(value)) if _is_secret(label, value) else None
    if separator["tag"]:
        found = _UP_TO_A_TAG.match(text, start)
        return found.span() if found and _is_secret(label, found[0]) else None
    if label is Label.PASSWORD:
        return _bare_password(text, name, separator)
    if not (found := _KEY_TEXT.match(text, start)) or text[found.end() : found.end() + 1] in ("(", "["):
        return None
    value = found[0].rstrip(".")
    is_literal = (name.isupper() and separator["sign"] == "=") or not is_words(value)
    return (start, start + len(value)) if is_literal and _is_secret(label, value) else None


def _quoted(text: str, start: int, opened: str) -> str:
    """Up to the closing quote. Where there is none, the text was cut short or this is no string."""
    quote, rest = opened.lstrip("[b"), text[start : start + 8192].partition("\n")[0]
    if _CODE_GOES_ON.match(rest):
        return ""
    closing = re.search(r"(?<!\\)" + re.escape(quote), rest)
    return rest[: closing.start()] if closing else rest if start + len(rest) == len(text) else ""


def _bare_password(text: str, name: str, separator: re.Match[str]) -> tuple[int, int] | None:
    if not (found := _BARE_TEXT.match(text, start := separator.end())):
        return None
    value, sign = found[0], separator["sign"] or ""
    before = text[max(separator.start() - len(name) - 1, 0)]
    if before in "?&":
        value = value.partition("&")[0]
    elif before == ";" or value.endswith(";"):
        value = value.partition(";")[0]
    elif not (name.isupper() and sign == "="):
        value = value.rstrip(",.)]}:")
        is_pin = separator["closed"] and value.isdigit() and len(value) > 3
        if not is_pin and not _is_typed_in(
            value, name, sign, _ENDS_ITS_LINE.match(text, start + len(value)) is not None
        ):
            return None
    is_call = _IDENTIFIER.fullmatch(re.split(r"[(\[]", value)[0]) and re.search(
        r"[(\[]($|[\w.]*[)\],]|[\w.]*$)", value
    )
    return None if is_call or not _is_secret(Label.PASSWORD, value) else (start, start + len(value))


def _is_typed_in(value: str, name: str, sign: str, ends_its_line: bool) -> bool:
    """Whether a value with no quotes is a password in a settings file or a sentence, and not code."""
    if not value[:1].isalnum() or re.search(r"[(\[{=,]|->|::", value.rstrip("=")) or value.isdigit():
        return len(value) >= 16 and value[0] in "+/!#" and "," not in value and not is_words(value)
    if _IDENTIFIER.fullmatch(value) and is_words(value):
        if "." in value or (_MENTIONS_A_SECRET.search(value) and not value[0].isupper()):
            return False
        is_setting = name.isupper() and sign.startswith(":") and value.islower() and "_" not in value
        return (ends_its_line and is_setting) or (has_digit(value) and len(value) >= 6)
    return len(value) >= 6 and (has_digit(value) or (ends_its_line and ":" not in value))


def _header(text: str, name: str, separator: re.Match[str]) -> tuple[int, int] | None:
    start, is_quoted = separator.end(), bool(separator["opened"])
    if label_of(name) is Label.COOKIE:
        found = _COOKIES.match(text, start)
        if not found or not (is_quoted or ":" in (separator["sign"] or "")):
            return None
        # A cookie may also be a biscuit, so out of a header's quotes some value must look generated.
        values = (pair.partition("=")[2] for pair in found[0].split(";"))
        is_header = (is_quoted and separator["closed"]) or any(map(_could_be_a_session, values))
        return found.span() if is_header else None
    scheme = _SCHEME.match(text, start)
    if not (found := _KEY_TEXT.match(text, scheme.end() if scheme else start)):
        return None
    value, following = text[start : found.end()].rstrip("."), text[found.end() : found.end() + 1]
    if following in ("(", "["):
        return None
    offset = _authorization(value, is_whole=following in ("'", '"', "\\") or "%20" in value)
    return None if offset is None else (start + offset, start + len(value))


def _authorization(value: str, is_whole: bool) -> int | None:
    """`is_whole` is false where the value may be the first words of a sentence."""
    scheme = _SCHEME.match(value)
    kind, start = (scheme[1].lower(), scheme.end()) if scheme else ("", 0)
    credential = value[start:]
    if kind == "basic" and _is_user_and_password(credential):
        return start
    if kind == "bearer" and is_whole and " " not in credential:
        return None if is_placeholder(credential) else start
    label = Label.KEY if kind in ("bearer", "token", "apikey", "api-key") else Label.TOKEN
    return start if _is_secret(label, credential) else None


def _after_a_phrase(text: str, phrase: str, start: int) -> tuple[int, int] | None:
    if pattern := _IN_A_COMMAND.get(phrase):
        found = pattern.match(text, start)
        return found.span(1) if found and not is_placeholder(found[1]) else None
    if phrase == "--password ":
        found = _BARE_TEXT.match(text, start + (text[start : start + 1] in ("'", '"')))
        return found.span() if found and has_digit(found[0]) and not is_placeholder(found[0]) else None
    value = found[0].rstrip(".") if (found := _KEY_TEXT.match(text, start)) else ""
    return (start, start + len(value)) if not is_words(value) and _is_secret(Label.KEY, value) else None


def _is_secret(label: Label, value: str) -> bool:
    """Of a value that is known to be a literal."""
    if is_placeholder(value) or (
        value.startswith(("/", "./", "~/", "http://", "https://")) and is_words(value)
    ):
        return False
    if label is Label.PASSWORD:
        # Programs keep the names of fields and variables in constants.
        is_a_name = re.fullmatch(r"[A-Za-z_.:-]+", value) and re.search("pass|secret", value, re.IGNORECASE)
        return not (is_prose(value) or (is_a_name and re.search("[_.:]|^[a-z]+[A-Z]", value)))
    if " " in value or not value.isascii() or value.startswith(("0x", "arn:")):
        return False
    if label is Label.KEY and len(value) >= 8 and has_digit(value) and not value.isdigit():
        return not (_IDENTIFIER.fullmatch(value) and re.search("_|[a-z]Key", value) and is_words(value))
    is_one_word = label is Label.TOKEN and value.isalpha() and value[1:].islower()
    is_number = not any(map(str.isalpha, value))
    is_generated = not (is_one_word or is_number or is_words(value))
    return len(value) >= 16 and is_generated and _KEY_TEXT.fullmatch(value) is not None


def _could_be_a_session(value: str) -> bool:
    has_letter = any(map(str.isalpha, value))
    return len(value) >= 6 and has_letter and " " not in value and (has_digit(value) or len(value) >= 16)


def _is_user_and_password(encoded: str) -> bool:
    with suppress(ValueError):
        decoded = b64decode(encoded + "=" * (-len(encoded) % 4), validate=True).decode()
        return ":" in decoded and decoded.isprintable()
    return False
