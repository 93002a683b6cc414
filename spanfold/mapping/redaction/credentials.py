"""Recognises credentials, by an attribute's name and by their own shape."""

import re

from ahocorasick_rs import BytesAhoCorasick

MASK = "[REDACTED]"

# Every credential has one of these in it or in its name. Looking for them is cheaper than parsing.
_HINTS = BytesAhoCorasick(
    [
        spelling.encode()
        for word in (
            "authorization",
            "cookie",
            "api_key",
            "api-key",
            "apikey",
            "api.key",
            "bearer ",
            "bearer%20",
        )
        for spelling in (word[1:], word.upper()[1:], word.title()[1:])
    ]
    + [
        b"piKey",
        b"sk-",
        b"dai_sk_",
        b"dai_pk_",
        b"AIza",
        b"AKIA",
        b"ASIA",
        b"gsk_",
        b"xai-",
        b"hf_",
        b"pplx-",
    ]
)
_SECRET_NAME = re.compile(
    r"(?:^|header.*[._-]|^http\.)(?:(?:proxy[_-])?authorization|(?:set[_-])?cookies?)$|(?:^|[._-])api[._-]?key$|[a-z]ApiKey$",
    re.IGNORECASE,
)
# Not from within a word or base64, unless that is an escape. Base64 has no dash or underscore after a slash.
_START = r"(?:(?<![\w+/-])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=/)(?=[a-z]+[_-]))"
_KEY = re.compile(
    _START + r"(?:(?:sk-|xai-|pplx-)(?=[\w-]*\d)(?=[\w-]*[A-Za-z0-9]{16})[\w-]{20,}"
    r"|(?:dai_[sp]k_|gsk_|hf_)[A-Za-z0-9]{30,}"
    r"|(?:AIza[\w-]{35}|A[KS]IA[A-Z0-9]{16})(?![\w+/-]))",
    re.ASCII,
)
# In a text, such as JSON or a logged request. The value must look the part: a cookie may also be a biscuit.
_BETWEEN = r"""\\{0,7}["']?\s{0,3}[:=,]\s{0,3}\[?b?\\{0,7}["']?"""
_LABELLED = re.compile(
    rf"""(authorization{_BETWEEN}(?:basic|token|apikey)\ |bearer(?:\ |%20)(?=[\w.~+/-]*\d))[\w.~+/-]{{8,}}=*
    |(cookie{_BETWEEN})[\w.-]+=[^"'\\\r\n]+
    |(api[._-]?key{_BETWEEN})(?=[\w.-]*\d)[\w.-]{{16,}}(?<![.])
    |(authorization{_BETWEEN}bearer(?:\ |%20))[\w.~+/-]+=*""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def may_hold_credentials(record: bytes) -> bool:
    return bool(_HINTS.find_matches_as_indexes(record))


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name[-200:]) is not None


def without_credentials(text: str) -> str:
    if not may_hold_credentials(text.encode()):
        return text
    return _LABELLED.sub(lambda found: found[found.lastindex or 0] + MASK, _KEY.sub(MASK, text))
