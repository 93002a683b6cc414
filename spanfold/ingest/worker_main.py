"""A worker process: reads jobs from a socket, such as a request to map, and answers each.

It ends when the socket closes, so it cannot outlive a server that was killed.
"""

import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from spanfold.errors import RefusalError, UnavailableError
from spanfold.ingest.workers import receive, send
from spanfold.mapping.content.histories import ParsedHistories
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.faults import log_fault
from spanfold.mapping.prices.book import PriceBook
from spanfold.mapping.redaction.redactor import Redactor
from spanfold.mapping.skills.matcher import SkillMatcher


def main() -> None:
    # These reach the whole process group, and the server still needs us to finish what it accepted.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    # The first job would otherwise wait for these.
    for module in ("posted", "rows"):
        import_module(f"spanfold.ingest.{module}")
    with socket.socket(fileno=int(sys.argv[1])) as server:
        try:
            own_prices, redaction = receive(server)
            os.nice(int(sys.argv[2]))
            prices, redactor, histories = PriceBook(own_prices), Redactor(redaction), ParsedHistories()
            matchers: dict[str, SkillMatcher] = {}
            gc.freeze()
            gc.set_threshold(50_000)
            send(server, "ready")
            # The first price takes as long as a dozen requests, and the server is still starting.
            prices.find("openai", None, ("gpt-4o", None), (None, None), time.time_ns())
            while True:
                job, workspace, skills = receive(server)
                if skills is not None:
                    matchers[workspace] = SkillMatcher(redactor.skills(skills))
                send(server, _outcome(job, Knowledge(prices, matchers[workspace], redactor, histories)))
                del job
        except (EOFError, ConnectionError):
            return


def _outcome(job: Callable[[Knowledge], object], known: Knowledge) -> Any:
    try:
        return job(known)
    except RefusalError as refusal:
        return refusal
    except Exception as error:
        log_fault("decode a request", error)
        return UnavailableError("the server failed; try again")


if __name__ == "__main__":
    main()
