"""Real emitters' requests give the runs that happened, with no server between the mapping and the fold."""

import pytest

from tests.support.folding import fold_requests
from tests.support.recordings import EVERY_CASE, assert_detail_matches, assert_row_matches, case, paired


@pytest.mark.parametrize("recording", EVERY_CASE, ids=repr)
def test_the_runs_are_what_happened(recording):
    runs = {run_id: run for run_id, run in fold_requests(recording.requests).items() if run["is_run"]}
    assert len(runs) == len(recording.runs)
    assert runs.keys().isdisjoint(recording.not_runs)
    for expected in paired(recording, runs):
        assert_detail_matches(expected, runs[expected["trace_id"]])
        assert_row_matches(expected, runs[expected["trace_id"]])


def test_a_prompt_s_run_is_complete_without_the_span_of_its_process():
    runs = fold_requests(case("opencode--setbacks").requests).values()
    assert [run["complete"] for run in runs if run["is_run"]] == [True] * 5


def test_every_recording_is_here():
    assert len(EVERY_CASE) >= 140
