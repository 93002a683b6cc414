"""An OTLP/HTTP destination on loopback that keeps what it takes, and can be told how to answer."""

import gzip
import time

from spanfold.otlp.envelope import split_request
from tests.support.loopback import Handler, LoopbackServer
from tests.support.server import eventually


class Destination(LoopbackServer):
    def __init__(self):
        super().__init__(_Handler)
        self.answer = lambda records: (200, {}, b"")
        self.records = []
        """The origin and the payload of each."""
        self.requests = []
        """The time, the path and the headers of each."""

    def handle_error(self, *_):
        """A sender may be killed in the middle of a request."""

    @property
    def payloads(self):
        return [payload for _, payload in self.records]

    def wait_for(self, distinct):
        def has_all():
            assert len(set(self.records)) == distinct

        eventually(has_all, 90)


class _Handler(Handler):
    def respond(self, body):
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        records = [(origin, payload) for origin, payloads in split_request(body) for payload in payloads]
        self.server.requests.append((time.monotonic(), self.path, self.headers))
        status, headers, reply = self.server.answer(records)
        if status == 200:
            self.server.records += records
        return status, headers, reply
