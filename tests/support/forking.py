"""Runs the `spanfold` command in a process that is forked with its imports done, to start quickly."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from starlette.responses import Response
from starlette.routing import Route

from spanfold.errors import UnavailableError

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [__name__, "spanfold.cli", "spanfold.server.serve", "spanfold.ingest.worker_main"]
)
CATCH_UP, FOLD_LAG = "/test/catch-up", "spanfold_fold_lag_seconds"
# In seconds. Folding and flushing keep their real pace, and the real command keeps every default.
_QUICK = {
    "save_position": 1,
    "check": 1,
    "quiet": 0.3,
    "score": 0.3,
    "alert": 0.5,
    "first_retry": 0.2,
    "judge_retry": 0.01,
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


def run_to_the_end(arguments, env):
    """As `subprocess.run` with its output captured."""
    with TemporaryDirectory() as folder:
        process = Forked([*map(str, arguments)], env, log := Path(folder, "log"))
        with process.stdout:
            code = process.wait(120)
            return subprocess.CompletedProcess(arguments, code, process.stdout.read(), log.read_text())


def _run(arguments, env, output, log, before):
    os.chdir(log.parent)
    os.environ.clear()
    os.environ.update(env)
    os.dup2(output.fileno(), 1)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT), 2)
    sys.stdout, sys.stderr, sys.argv[1:] = sys.__stdout__, sys.__stderr__, arguments
    intervals = import_module("spanfold.config.intervals").INTERVALS
    vars(intervals).update(_QUICK)
    _add_a_route_to_catch_up()
    _fork_the_first_workers()
    exec(before, {"INTERVALS": intervals})
    import_module("spanfold.cli").main()


def _add_a_route_to_catch_up():
    """With this route, a test that waits for the list need not sit out the pause between two rounds."""
    serve = import_module("spanfold.server.serve")
    create_app = serve.create_app

    def create_app_with_the_route(features):
        def catch_up(_):
            # `Server.settle` asks again if folding is still behind.
            with suppress(UnavailableError):
                features.pipeline.refolder.catch_up(1)
            return Response(str(features.pipeline.metrics.registry.get_sample_value(FOLD_LAG)))

        app = create_app(features)
        app.router.routes.insert(0, Route(CATCH_UP, catch_up, include_in_schema=False))
        return app

    serve.create_app = create_app_with_the_route


def _fork_the_first_workers():
    """Each would take half a second to load. Later ones start as usual, since there are threads by then."""
    workers = import_module("spanfold.ingest.workers")

    def start(command, pass_fds, **options):
        if threading.active_count() > 1:
            return subprocess.Popen(command, pass_fds=pass_fds, **options)
        return _ForkedWorker(command[-2:], *pass_fds)

    workers.subprocess = SimpleNamespace(Popen=start, DEVNULL=subprocess.DEVNULL)


class _ForkedWorker:
    def __init__(self, arguments, socket):
        self.returncode, self._pid = None, os.fork()
        if not self._pid:
            try:
                os.closerange(3, socket)
                os.closerange(socket + 1, 1024)
                sys.argv[1:] = arguments
                import_module("spanfold.ingest.worker_main").main()
            finally:
                os._exit(0)

    def poll(self, options=os.WNOHANG):
        if self.returncode is None and (ended := os.waitpid(self._pid, options))[0]:
            self.returncode = os.waitstatus_to_exitcode(ended[1])
        return self.returncode

    def kill(self):
        if self.poll() is None:
            os.kill(self._pid, signal.SIGKILL)

    def wait(self):
        return self.poll(0)
