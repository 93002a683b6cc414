"""Tests that need a program which a developer may not have."""

import os
import shutil

import pytest


def needs(program, why):
    """`.ci/run` sets the variable, so that there a missing program fails its tests."""
    may_skip = not shutil.which(program) and not os.environ.get("SPANFOLD_TEST_SKIP_NOTHING")
    return pytest.mark.skipif(may_skip, reason=f"needs `{program}` on PATH {why}")
