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
from spanfold.ingest.decoders import Job, receive, send
from spanfold.mapping.pricing import PriceBook
from spanfold.model.record import RecordColumns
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
            gc.freeze()
            gc.set_threshold(50_000)
            send(server, "ready")
            while True:
                send(server, _decode(receive(server), prices))
        except (EOFError, ConnectionError):
            return


def _decode(job: Job, prices: PriceBook) -> tuple[RecordColumns, int, str] | RefusalError:
    kind = next(each for each in SIGNALS if each.name == job.signal)
    try:
        body = to_protobuf(job.body, kind.request_type, kind.record_type) if job.is_json else job.body
        batch = read_batch(kind, body, prices, job.full_runs)
    except RefusalError as refusal:
        return refusal
    return RecordColumns.of(batch.records), batch.rejections.total(), batch.explain()


if __name__ == "__main__":
    main()
