"""Numbers as a spreadsheet writes them, with the marks of its user's country."""

import re
from math import isfinite
from unicodedata import normalize

_POINT, _COMMA = ".", ","
# By decimal mark. Digits are grouped in threes, or in India in twos before the last three.
_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{2,3}})*[{other} '’]\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?"
    )
    for mark, other in ((_POINT, _COMMA), (_COMMA, _POINT))
}
_ADVICE = "save the column as plain numbers"


class Numbers:
    """Lasts for one file, because a cell that can be read in only one way settles those that have two."""

    def __init__(self) -> None:
        self._decimal_mark: str | None = None

    def learn_from(self, cell: str, is_count: bool) -> None:
        if len(readings := _readings(cell, is_count)) == 1:
            (self._decimal_mark,) = readings

    def read(self, column: str, cell: str, is_count: bool) -> float:
        """Raises ValueError with a message for the user."""
        readings = _readings(cell, is_count)
        if len(numbers := sorted(set(readings.values()))) == 1:
            return numbers[0]
        if not numbers:
            expected = "a whole number" if is_count else "a number"
            raise ValueError(f"{column} is {cell[:40]!r}: expected {expected}")
        # An amount such as 1.234 is how the platforms themselves write it.
        if mark := self._decimal_mark or (_POINT if _POINT in cell and not is_count else None):
            return readings[mark]
        raise ValueError(f"{column} is {cell!r}, which may mean {numbers[0]:g} or {numbers[1]:g}: {_ADVICE}")


def _readings(cell: str, is_count: bool) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is valid."""
    text, readings = normalize("NFKC", cell).strip(), {}
    for mark, pattern in _NUMBERS.items():
        if (found := pattern.fullmatch(text)) and (found["whole"].lstrip("+-") or found["fraction"]):
            whole = re.sub(r"[^\d-]", "", found["whole"])
            number = float(f"{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
            if isfinite(number) and (not is_count or (number >= 0 and number.is_integer())):
                readings[mark] = number
    return readings
