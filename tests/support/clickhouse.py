"""As much of ClickHouse's HTTP interface as clickhouse-connect uses, over chDB. For tests only.

It is a program, since chDB opens one folder a process.
"""

import os
import re
import subprocess
import sys
from contextlib import closing, contextmanager, nullcontext
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from uuid import uuid4

import lz4.frame

from spanfold.storage.engine.database import Database

# A real server's default for http_max_field_value_size.
_MAX_PARAMETER = 128 * 1024
_NOT_SETTINGS = {
    "query",
    "database",
    "query_id",
    "session_id",
    "wait_end_of_query",
    "buffer_size",
    "client_protocol_version",
}
_INSERT = re.compile(rb"\s*(INSERT INTO [^\n]*?)\s+FORMAT (\w+)\s?", re.DOTALL)


def any_clickhouse(folder):
    """The server in SPANFOLD_TEST_CLICKHOUSE_URL, or else chDB behind a stand-in for the HTTP interface."""
    url = os.environ.get("SPANFOLD_TEST_CLICKHOUSE_URL")
    return nullcontext(url) if url else http_front(folder)


@contextmanager
def new_database(server_url):
    """The URL of a database that does not exist yet. It is dropped afterwards."""
    name = f"spanfold_test_{uuid4().hex}"
    yield (url := urlsplit(server_url)._replace(path=f"/{name}").geturl())
    with closing(Database.on_server(url)) as opened, opened.writing() as client:
        client.command(f"DROP DATABASE {name} SYNC")


@contextmanager
def http_front(folder):
    command = [sys.executable, "-P", __file__, str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield f"http://tester:p%40ss@127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.engine, self.state = self.server.connect(), None

    def finish(self):
        super().finish()
        self.engine.close()

    def do_POST(self):
        fields, body, headers = (
            dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)),
            self._body(),
            {},
        )
        # The client sends long parameters as a form.
        if self.headers.get_content_maintype() == "multipart":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                name = part.get_param("name", header="Content-Disposition")
                fields[name] = part.get_payload(decode=True).decode()
            body = b""
        try:
            if self.headers["Authorization"] != "Basic dGVzdGVyOnBAc3M=":
                raise RuntimeError("Code: 516. DB::Exception: Authentication failed")
            if any(len(value) > _MAX_PARAMETER for name, value in fields.items() if name != "query"):
                raise RuntimeError("Code: 1000. Poco::Exception: HTML Form Exception: Field value too long")
            status, reply = 200, self._run(fields, body)
        except Exception as error:
            code = re.search(r"Code: (\d+)", str(error))
            status, reply, headers = (
                500,
                str(error).encode(),
                {"X-ClickHouse-Exception-Code": code[1] if code else "0"},
            )
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(reply), "X-ClickHouse-Timezone": "UTC"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST  # noqa: N815

    def _body(self):
        pieces = [self.rfile.read(int(self.headers.get("Content-Length", 0)))]
        while "chunked" in self.headers.get("Transfer-Encoding", ""):
            pieces.append(self.rfile.read(size := int(self.rfile.readline(), 16)))
            self.rfile.readline()
            if not size:
                break
        body, frames = b"".join(pieces), []
        while self.headers.get("Content-Encoding") == "lz4" and body:
            frame, used = lz4.frame.decompress(body, return_bytes_read=True)
            frames.append(frame)
            body = body[used:]
        return b"".join(frames) or body

    def _run(self, fields, body):
        settings = {
            name: value
            for name, value in fields.items()
            if name not in _NOT_SETTINGS and not name.startswith("param_")
        }
        if (state := (fields.get("database"), settings)) != self.state:
            self.engine.close()
            self.engine = self.server.connect()
            self.engine.query(f"USE {fields.get('database') or 'default'}")
            own = {"local_filesystem_read_method": "pread"} | settings
            self.engine.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in own.items()))
            self.state = state
        text = (fields["query"].encode() + b"\n" if "query" in fields else b"") + body
        if insert := _INSERT.match(text):
            with self.engine.send_insert(insert[1].decode(), insert[2].decode()) as inserter:
                inserter.append(text[insert.end() :])
                inserter.finish()
            return b""
        parameters = {
            name.removeprefix("param_"): value for name, value in fields.items() if name.startswith("param_")
        }
        query, form = re.fullmatch(r"(.*?)(?:\s+FORMAT (\w+))?\s*", text.decode(), re.DOTALL).groups()
        return self.engine.query(query, form or "TabSeparated", params=parameters).bytes()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    import chdb

    configuration = Path(__file__).parents[2] / "spanfold" / "storage" / "engine" / "embedded.xml"
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.connect = lambda: chdb.connect(f"{sys.argv[1]}?config-file={configuration}")
    server.handle_error = lambda *_: None
    with server.connect():
        print(server.server_port, flush=True)
        server.serve_forever()
