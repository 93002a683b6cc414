"""Whether a value could be a secret, or is plainly a word, a name in code or a placeholder."""

import re

# For a secret that is not there: a variable, a template's slot, an instruction, or a mask.
_PLACEHOLDER = re.compile(
    r"""(?:[a-z_-]{5,})?\$(?:[A-Z_][A-Z0-9_]*|[a-z_]+(?:[A-Z][a-z]+)*|\d)
    |.*(?:\$[{(]|\{\{|\{[\w.\[\]!:]*\}|%\(\w+\)s).*|(?:%[sr]\W*)+|%\w+%
    |<.*>|\[[\w ]*\](?:-[a-p]+)?|(?:[\w-]{0,12}[_-])?(?:[xX*•.…_-]+)|.*(?:\.\.\.|…)
    |(?i:(?:your|my|the|a|some|insert|enter|put)[a-z_ -]*(?:key|token|secret|password|pass|here)
    |pass(?:word|wd|phrase)?|pwd?|token|secret[_ -]?key|(?:api|access)[_ -]?(?:key|token)|credentials?
    |none|null|nil|undefined|true|false|yes|no|on|off|n/a|empty|missing|required|optional|invalid|unset
    |hidden|masked|redacted|(?:str|string|text|bytes|any|bool|boolean|int)\??)""",
    re.VERBOSE | re.DOTALL,
)
_PROSE = re.compile(
    r"(?i:\b(?:password|passphrase|secret|the|your|is|must|be|not|too|to|of|for|at|an?|or|and|in|no|if)\b)"
)
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LONGEST_WORD = 15
_VOWEL = re.compile("[aeiouy]", re.IGNORECASE)
_HEX = re.compile(r"(?=[a-fA-F]*\d)[0-9a-fA-F]{12}")


def is_placeholder(value: str) -> bool:
    return not value.strip() or _PLACEHOLDER.fullmatch(value) is not None


def is_prose(value: str) -> bool:
    """A label or a message about a password. A passphrase of random words has none of these words."""
    return " " in value and _PROSE.search(value) is not None


def is_words(value: str) -> bool:
    """Such as `created_at_utc_iso8601` or `base64.b64decode`. Random text falls into far shorter pieces."""
    pieces = _PIECE.findall(value[:200])
    words = [piece for piece in pieces if not piece.isdigit()]
    numbers = [piece for piece in pieces if piece.isdigit()]
    if not words or _HEX.search(value) or len(numbers) > 2 or any(len(number) > 8 for number in numbers):
        return False
    if any(len(word) > _LONGEST_WORD or (len(word) > 5 and not _VOWEL.search(word)) for word in words):
        return False
    return sum(map(len, words)) >= 3 * len(words)


def has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
