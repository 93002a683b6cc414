"""Values that were sent as Python prints them."""

import pytest

from spanfold.mapping.content.reprs import decode_repr, is_opaque


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{'city': 'Bodø', 'days': (1, 2)}", {"city": "Bodø", "days": [1, 2]}),
        (
            "Reply(\n    role=<Role.USER: 'user'>,\n    text='a <b> c=d')",
            {"role": "user", "text": "a <b> c=d"},
        ),
        ("[Tool(run=<function a.<locals>.b at 0x7f>, at=time.now)]", [{"run": None, "at": None}]),
        (
            "status='failure' error=\"it's x=1\" at=date(2027, 1, 2)",
            {"status": "failure", "error": "it's x=1", "at": {}},
        ),
    ],
)
def test_a_repr_gives_its_value(text, value):
    assert decode_repr(text) == value


@pytest.mark.parametrize(
    "text",
    ["[note]", "[see the note]", "Hello(world)", "x=1 and more", "{'a': 1", "[" * 500, "[" + "\\'" * 200_000],
)
def test_other_text_stays_as_it_is(text):
    assert decode_repr(text) == text


def test_only_an_object_with_no_repr_says_nothing():
    assert is_opaque("<groq.Stream object at 0x7f24de4dba90>")
    assert is_opaque("<coroutine object Flow._execute_method at 0x7f085320b130>")
    assert not is_opaque("It printed <groq.Stream object at 0x7f24de4dba90>")
