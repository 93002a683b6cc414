"""A decoder process: reads requests from a socket, and answers each with its records.

It ends when the socket closes, so it cannot outlive a server that was killed.
"""

import gc
import logging
import os
import signal
import socket
import sys

from spanfold.errors import RefusalError
from spanfold.ingest.batch import read_batch
from spanfold.ingest.decoders import Decoded, DecodedRuns, Job, PostJob, receive, send
from spanfold.ingest.posted import read_runs
from spanfold.mapping.extract import Knowledge
from spanfold.mapping.pricing import PriceBook
from spanfold.mapping.skills.matcher import NO_SKILLS, SkillMatcher
from spanfold.otlp.json_request import to_protobuf
from spanfold.otlp.signals import SIGNALS


def main() -> None:
    # These reach the whole process group, and the server still needs us to finish what it accepted.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    # When the cores are busy, reads and folding come before taking in more.
    os.nice(5)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with socket.socket(fileno=int(sys.argv[1])) as server:
        try:
            prices = PriceBook(receive(server))
            matchers: dict[str, SkillMatcher] = {}
            gc.freeze()
            gc.set_threshold(50_000)
            send(server, "ready")
            while True:
                job, workspace, skills = receive(server)
                if skills.texts is not None:
                    matchers[workspace] = SkillMatcher(skills.texts) if skills.texts else NO_SKILLS
                send(server, _decode(job, Knowledge(prices, matchers[workspace])))
                del job
        except (EOFError, ConnectionError):
            return


def _decode(job: Job | PostJob, known: Knowledge) -> Decoded | DecodedRuns | RefusalError:
    try:
        return read_runs(job, known) if isinstance(job, PostJob) else _read_otlp(job, known)
    except RefusalError as refusal:
        return refusal


def _read_otlp(job: Job, known: Knowledge) -> Decoded:
    kind = next(each for each in SIGNALS if each.name == job.signal)
    body = to_protobuf(job.body, kind.request_type, kind.record_type) if job.is_json else job.body
    batch = read_batch(kind, body, known, job.full_runs)
    return Decoded(batch.columns(), len(batch.records), batch.rejections.total(), batch.explain())


if __name__ == "__main__":
    main()
