"""Lines and JSON objects that are read without being held."""

import json
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanfold.otlp import long_json, long_lines
from spanfold.otlp.json_text import parse_line
from spanfold.otlp.long_json import ArrayOnDisk, read_object

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


def read(text, window):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_json, "_WINDOW_BYTES", window)
        members = read_object(BytesIO(text), ["steps"])
    return {key: list(value) if isinstance(value, ArrayOnDisk) else value for key, value in members.items()}


@given(st.lists(VALUES), VALUES, st.sampled_from([None, 1]), st.integers(4, 40))
def test_any_object_reads_as_a_short_line_does(steps, other, indent, window):
    text = json.dumps({"before": other, "steps": steps, "after": other}, indent=indent)
    assert repr(read(text.encode(), window)) == repr(parse_line(text))


@pytest.mark.parametrize("window", range(4, 50))
def test_odd_values_survive_wherever_the_window_ends(window):
    odd = (
        r'123456789012345678901234567890, 1.5e-300, -Infinity, NaN, "NaN", "\ud83d", "\ud83d\ude00é😀\\", "]"'
    )
    text = f'{{"steps": [{odd}], "n": 1.25e+10, "steps": [[{odd}], {odd}]}}'
    assert repr(read(f"\ufeff{text} \x1a".encode(), window)) == repr(parse_line(text))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'{"steps": [1, 2', "it stops early at byte 16"),
        (b'{"steps": ["cut', "unterminated string starting at byte 12"),
        (b'{"steps": [1,]}', "expecting value at byte 14"),
        (b'{"steps": [1 2]}', "expected `]` at byte 14"),
        (b'{"steps": [], 7: 1}', "expected a key"),
        (b'{"steps": []} {}', "trailing characters"),
        (b'{"steps": [%b]}' % (b"[" * 10**6), "nesting too deep"),
        ('{"steps": ["Grüße"]}'.encode("latin-1"), "not UTF-8"),
    ],
    ids=range(8),
)
def test_a_fault_is_named(text, words):
    with pytest.raises(ValueError, match=words):
        read(text, 8)


@given(st.lists(st.text("ab\n", max_size=9).map(str.encode)))
def test_long_lines_come_as_files(pieces):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_lines, "LINE_BYTES", 4)
        lines = [
            line if isinstance(line, bytes) else [line.read()] for line in long_lines.split_lines(pieces)
        ]
    assert lines == [[line] if len(line) > 4 else line for line in b"".join(pieces).splitlines()]
