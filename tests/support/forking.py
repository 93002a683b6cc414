"""Runs the `spanfold` command in a process that is forked with its imports done, to start quickly."""

import multiprocessing
import os
import sys
from contextlib import suppress
from importlib import import_module

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "spanfold.cli", "spanfold.server.serve"])
# In seconds. The tests of the real command keep the defaults.
_QUICK = {
    "fold": 0.5,
    "save_position": 1,
    "check": 1,
    "quiet": 0.3,
    "score": 0.3,
    "alert": 0.5,
    "first_retry": 0.2,
    "forward_poll": 0.2,
    "fresh": 0.9,
    "heartbeat": 1,
}


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, env, log, before=""):
        """`before` is Python that runs first, such as to move the clock or to set an interval."""
        reading, writing = _FORKS.Pipe(duplex=False)
        self._process = _FORKS.Process(target=_run, args=[arguments, env, writing, log, before])
        with reading, writing:
            self._process.start()
            self.stdout = os.fdopen(os.dup(reading.fileno()))
        self.pid = self._process.pid

    def send_signal(self, number):
        if self._process.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self, seconds):
        self._process.join(seconds)
        assert self._process.exitcode is not None, "the server did not end"
        return self._process.exitcode


def _run(arguments, env, output, log, before):
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(output.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    sys.stdout, sys.stderr, sys.argv[1:] = sys.__stdout__, sys.__stderr__, arguments
    intervals = import_module("spanfold.config.intervals").INTERVALS
    vars(intervals).update(_QUICK)
    _fold_when_asked_for_the_lag()
    # Each worker takes half a second to start. The shared server and the overload tests have both.
    import_module("spanfold.ingest.workers").WORKERS = 1
    exec(before, {"INTERVALS": intervals})
    import_module("spanfold.cli").main()


def _fold_when_asked_for_the_lag():
    """So that a test that waits for the list does not sit out the pause between two rounds."""
    refolder = import_module("spanfold.ingest.refolder").Refolder
    lag = refolder._lag_seconds
    refolder._lag_seconds = lambda self: self.hurry() or lag(self)
