"""No recording goes missing, and no change to the facts goes without a new revision."""

import json

from tests.support.ledger import FILE, today


def test_the_ledger_has_every_recording_with_its_facts():
    assert today() == json.loads(FILE.read_text()), "run `uv run python -m tests.support.ledger`"
