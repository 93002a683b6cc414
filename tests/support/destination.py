"""An OTLP/HTTP destination on loopback that keeps what it takes, and can be told how to answer."""

import gzip
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from spanfold.otlp.envelope import split_request
from tests.support.server import eventually


class Destination(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = lambda records: (200, {}, b"")
        self.records = []
        """The origin and the payload of each."""
        self.requests = []
        """The time, the path and the headers of each."""

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender may be killed in the middle of a request."""

    @property
    def payloads(self):
        return [payload for _, payload in self.records]

    def wait_for(self, distinct):
        def has_all():
            assert len(set(self.records)) == distinct

        eventually(has_all, 90)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        records = [(origin, payload) for origin, payloads in split_request(body) for payload in payloads]
        self.server.requests.append((time.monotonic(), self.path, self.headers))
        status, headers, reply = self.server.answer(records)
        if status == 200:
            self.server.records += records
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(reply)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass
