"""The columns of Langfuse's and Phoenix's tables, and how to undo what a spreadsheet does to them."""

import re
from collections import Counter
from collections.abc import Iterator

from spanfold.evaluation.langfuse import snake_case
from spanfold.importer import langfuse, phoenix
from spanfold.importer.items import Row
from spanfold.importer.platforms import RUN_KEYS
from spanfold.importer.spreadsheet_numbers import Numbers

_OF_PHOENIX = (
    "context.trace_id", "context.span_id", "trace_id", "span_id", "parent_id", "name", "span_kind",
    "start_time", "end_time", "status_code", "status_message", "events", "context", "attributes",
    "annotation_name", "annotator_kind", "identifier", "metadata", "created_at", "updated_at", "session_id",
    "result", "label", "score", "explanation", "result.label", "result.score", "result.explanation",
)  # fmt: skip
# Any other name that Langfuse's rows are read by is one word, which is found in any case.
_OF_LANGFUSE = (
    "trace_id", "observation_id", "parent_observation_id", "project_id", "session_id", "user_id",
    "trace_name", "trace_tags", "html_path", "start_time", "end_time", "completion_start_time", "created_at",
    "status_message", "provided_model_name", "model_parameters", "prompt_name", "prompt_version",
    "usage_details", "prompt_tokens", "completion_tokens", "cost_details", "provided_cost_details",
    "total_cost", "calculated_total_cost", "total_price", "data_type", "string_value", "long_string_value",
    "tool_calls", "tool_call_names",
)  # fmt: skip
_ATTRIBUTES = "attributes."

_COUNTS = re.compile(
    r"attributes\.(llm\.token_count\..+|.+\.usage\.\w+_tokens)|prompt_tokens|completion_tokens|prompt_version"
)
_AMOUNTS = re.compile(
    r"attributes\.llm\.cost\..+|(result\.)?score|(calculated_)?total_cost|total_price|latency"
)
_IDS = re.compile(r"(context\.)?(trace|span)_id|parent_id|(parent_)?observation_id|id")
_KEYWORDS = ("span_kind", "status_code", "type", "level", "data_type")
_NO_NUMBER = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n")
_ROUNDED_ID = re.compile(r"\d([.,]\d+)?E\+\d+", re.IGNORECASE)
_ID_WITH_DECIMALS = re.compile(r"(\d{16}|\d{32})[.,]0+")


def exported_names(header: list[str]) -> list[str] | None:
    """The names as they were before their case or spacing changed. None unless we know the table."""
    if not RUN_KEYS.isdisjoint(header):
        return None
    names = _restored([_attribute_name(name) for name in header], _OF_PHOENIX)
    if phoenix.recognises(dict.fromkeys(names)):
        return names
    names = _restored(header, _OF_LANGFUSE)
    return names if langfuse.recognises(dict.fromkeys(names)) else None


def _attribute_name(name: str) -> str:
    """An attribute's own capitals are kept, unless the prefix shows that the whole name was changed."""
    is_changed = name.lower().startswith(_ATTRIBUTES) and not name.startswith(_ATTRIBUTES)
    return name.lower().replace(" ", "_") if is_changed or name.startswith(f"{_ATTRIBUTES}llm.") else name


def _restored(header: list[str], known: tuple[str, ...]) -> list[str]:
    """A score's column may have the name of a field in another case, and then neither is changed."""
    by_letters, spellings = {_letters(name): name for name in known}, Counter(map(_letters, set(header)))
    return [
        by_letters.get(_letters(name), name) if spellings[_letters(name)] == 1 else name for name in header
    ]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


class Cells:
    """Lasts for one file."""

    def __init__(self, header: list[str]) -> None:
        plain = {name: name if "." in name else snake_case(name) for name in header}
        self._ids = [name for name in plain if _IDS.fullmatch(plain[name])]
        self._keywords = [name for name in plain if plain[name] in _KEYWORDS]
        self._is_count = {name: True for name in plain if _COUNTS.fullmatch(plain[name])}
        self._is_count |= {name: False for name in plain if _AMOUNTS.fullmatch(plain[name])}
        self._score_values = {name: False for name in plain if plain[name] == "value"}
        self._numbers = Numbers()

    def as_exported(self, row: Row) -> Iterator[Row]:
        """Raises ValueError for a cell that has lost its meaning."""
        cells = row.fields | {name: _id(name, row.fields[name]) for name in self._ids}
        cells |= {
            name: cells[name].strip().upper() for name in self._keywords if cells[name].strip().isalpha()
        }
        is_count = self._is_count
        if any(cells[name] in ("NUMERIC", "BOOLEAN") for name in self._keywords):
            is_count = is_count | self._score_values
        # Langfuse's UI writes a list in a score's column, and may write any cell as quoted JSON.
        numeric = [name for name in is_count if cells[name][:1] not in ("[", '"')]
        for name in numeric:
            self._numbers.learn_from(cells[name], is_count[name])
        yield Row(
            row.place, cells | {name: self._number(name, cells[name], is_count[name]) for name in numeric}
        )

    def _number(self, name: str, cell: str, is_count: bool) -> float | str:
        if (word := cell.strip().lower()) in _NO_NUMBER:
            return ""
        if word in ("true", "false") and not is_count:
            return word
        return self._numbers.read(name, cell, is_count)


def _id(name: str, cell: str) -> str:
    """Hex digits may look like a number to a spreadsheet."""
    if _ROUNDED_ID.fullmatch(cell):
        raise ValueError(
            f"{name} is {cell!r}: a spreadsheet has rounded the id, so import the file as exported"
        )
    return found[1] if (found := _ID_WITH_DECIMALS.fullmatch(cell)) else cell
