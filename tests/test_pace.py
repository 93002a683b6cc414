"""When the refolder begins its next round."""

import time

import pytest

from spanfold.config.intervals import INTERVALS
from spanfold.ingest.pace import Pace


def pauses(pace, traces, rounds=30):
    began, found = time.monotonic(), []
    for _ in range(rounds):
        found.append(pace.next_round(began, traces) - began)
        began += found[-1]
    return found


def test_a_trickle_that_nobody_reads_is_seldom_folded():
    assert pauses(pace := Pace(may_doze=True), traces=5)[-1] > 2 * INTERVALS.fold
    assert pace.is_dozing


def test_a_heavy_load_is_folded_promptly_though_nobody_reads():
    pauses(pace := Pace(may_doze=True), traces=5)
    assert max(pauses(pace, traces=800)) < INTERVALS.fold
    assert not pace.is_dozing
    assert pace.lull


def test_a_steady_burst_is_folded_once_a_second_or_at_its_first_lull():
    assert pauses(pace := Pace(may_doze=True), traces=5, rounds=2) == pytest.approx([1, 1])
    assert pace.lull
