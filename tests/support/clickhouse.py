"""ClickHouse's own HTTP server on loopback, from the chDB wheel, with a user who has the documented grants.

The file is also that server's program, since chDB opens one folder a process.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen
from uuid import uuid4

from spanfold.storage.engine.on_server import ServerDatabase

# Each test has a database of its own, so the first grant is for every name that begins so.
_GRANTS = ("ALL ON spanfold*.*", "SELECT ON system.parts", "SELECT ON system.detached_parts")
_OPTIONAL_GRANTS = ("SELECT ON system.processes",)
_CONFIG = """<clickhouse>
<listen_host>127.0.0.1</listen_host>
<http_port>{port}</http_port>
<users_config>{folder}/users.xml</users_config>
<access_control_improvements>
  <table_engines_require_grant>false</table_engines_require_grant>
</access_control_improvements>
<logger><level>warning</level><log>{folder}/server.log</log></logger>
</clickhouse>"""
_ACCOUNT = "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"
_USERS = """<clickhouse>
<profiles><default/></profiles>
<quotas><default/></quotas>
<users>
  <default><password/>{account}</default>
  <tester><password>p@ss</password>{account}<grants>{grants}</grants></tester>
</users>
</clickhouse>"""


class ClickHouse:
    def __init__(self, folder):
        self.folder = Path(folder).resolve()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.url = f"http://tester:p%40ss@127.0.0.1:{self._port}"

    def __enter__(self):
        """Also starts it again after `kill`, on the same port and with the same data."""
        self.folder.mkdir(parents=True, exist_ok=True)
        grants = "".join(f"<query>GRANT {each}</query>" for each in (*_GRANTS, *_OPTIONAL_GRANTS))
        (self.folder / "users.xml").write_text(_USERS.format(account=_ACCOUNT, grants=grants))
        (self.folder / "config.xml").write_text(_CONFIG.format(port=self._port, folder=self.folder))
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__], cwd=self.folder, stderr=subprocess.DEVNULL
        )
        while self._process.poll() is None:
            with suppress(OSError), urlopen(f"http://127.0.0.1:{self._port}/ping", timeout=5):
                return self
            time.sleep(0.05)
        raise RuntimeError(f"ClickHouse did not start: see {self.folder}/server.log")

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def any_clickhouse(folder):
    """The URL of the server in SPANFOLD_TEST_CLICKHOUSE_URL, or else of one that is started here."""
    if url := os.environ.get("SPANFOLD_TEST_CLICKHOUSE_URL"):
        yield url
        return
    with ClickHouse(folder) as server:
        yield server.url


@contextmanager
def new_database(server_url):
    """The URL of a database that does not exist yet. It is dropped afterwards."""
    name = f"spanfold_test_{uuid4().hex}"
    yield (url := urlsplit(server_url)._replace(path=f"/{name}").geturl())
    with closing(ServerDatabase(url)) as opened, opened.writing() as client:
        client.command(f"DROP DATABASE {name} SYNC")


if __name__ == "__main__":
    from chdb import _chdb

    # A chDB session cannot listen. This call runs clickhouse-local, which reads config.xml from here and
    # serves for as long as its last statement lasts.
    for_a_day = "SELECT sleepEachRow(1) FROM numbers(86400) SETTINGS max_block_size = 1 FORMAT Null"
    ended = _chdb.query(
        f"SYSTEM START LISTEN HTTP; {for_a_day}", "TabSeparated", path=str(Path.cwd() / "data")
    )
    sys.exit(ended.error_message())
