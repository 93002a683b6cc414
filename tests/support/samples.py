"""Random text that matches a regular expression.

Hypothesis can draw from a pattern too, but it favours runs of zeros, and no issuer's keys look like that.
"""

import re
import string
from re import _parser

_CLASSES = {
    _parser.CATEGORY_DIGIT: string.digits,
    _parser.CATEGORY_WORD: string.ascii_letters + string.digits + "_",
    _parser.CATEGORY_SPACE: " ",
    _parser.CATEGORY_NOT_SPACE: string.ascii_letters,
}


def sample_of(pattern, chance):
    """Look-arounds are not followed, so check the result where a pattern has them."""
    return _draw(_parser.parse(pattern, re.ASCII), chance)


def _draw(items, chance):
    return "".join(_draw_one(str(kind), value, chance) for kind, value in items)


def _draw_one(kind, value, chance):
    if kind == "LITERAL":
        return chr(value)
    if kind == "ANY":
        return "."
    if kind == "IN" and str(value[0][0]) == "NEGATE":
        return " "
    if kind == "IN":
        return chance.choice("".join(_members(str(kind), each) for kind, each in value))
    if kind == "BRANCH":
        return _draw(chance.choice(value[1]), chance)
    if kind in ("SUBPATTERN", "ATOMIC_GROUP"):
        return _draw(value[-1] if kind == "SUBPATTERN" else value, chance)
    if kind.endswith("_REPEAT"):
        least, most, item = value
        return "".join(_draw(item, chance) for _ in range(chance.randint(least, min(most, least + 12))))
    return ""


def _members(kind, value):
    if kind == "RANGE":
        return "".join(map(chr, range(value[0], value[1] + 1)))
    return chr(value) if kind == "LITERAL" else _CLASSES[value]
