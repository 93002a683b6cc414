"""A server finds joins through its list, and makes the same runs as comparing each with every other."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.support.folding import fold_requests
from tests.support.joining import records_that_may_join

FIGURES = ("is_run", "llm_call_count", "input_tokens", "span_count", "eval_verdict", "complete")


def listed(team):
    team.settle()
    rows = team.rows(include_non_runs=True)
    for run_id, row in rows.items():
        assert row.items() <= team.run(run_id).items()
    return {run_id: [row[name] for name in FIGURES] for run_id, row in rows.items()}


@pytest.mark.slow
@settings(max_examples=15, phases=[Phase.generate])
@given(st.lists(records_that_may_join(), min_size=8, max_size=14), st.data())
def test_the_list_does_not_depend_on_the_order_and_a_deletion_only_takes_away(server, records, data):
    team = server.new_workspace()
    for record in records:
        team.send(*record)
        team.settle()
    expected = {run_id: [run[name] for name in FIGURES] for run_id, run in fold_requests(records).items()}
    assert listed(team) == expected
    if runs := sorted(team.rows()):
        team.api(f"/traces/{(deleted := data.draw(st.sampled_from(runs)))}", method="DELETE")
        left = listed(team)
        assert set(runs) - {deleted} <= left.keys() <= expected.keys() - {deleted}
        assert (
            sum(run[1] for run in left.values())
            == sum(run[1] for run in expected.values()) - expected[deleted][1]
        )
