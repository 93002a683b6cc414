"""The store on a ClickHouse server, which several Spanfolds may share."""

import logging
import time
from functools import partial
from urllib.parse import parse_qsl, unquote, urlsplit

import clickhouse_connect
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.httputil import get_pool_manager

from spanfold.config.intervals import INTERVALS
from spanfold.storage.engine.database import DATABASE, SESSION_SETTINGS, SHORT_WORK_CLIENTS, Database, opening
from spanfold.storage.engine.server_checks import count_replicas, prepare

# A server answers only when a rewrite has ended, and the driver would give up after 300 s.
_LONG_WORK_SECONDS = 24 * 3600


class ServerDatabase(Database):
    def __init__(self, url: str) -> None:
        """The URL's path names the database, and its query gives ClickHouse settings."""
        parts = urlsplit(url)
        name, own_settings = unquote(parts.path.strip("/")) or DATABASE, dict(parse_qsl(parts.query))
        place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}/{name}"
        # The driver would log each failure that we then report ourselves.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        connect = partial(
            clickhouse_connect.get_client,
            interface=parts.scheme,
            host=parts.hostname,
            port=parts.port,
            username=(user := unquote(parts.username or "default")),
            password=unquote(parts.password or ""),
            # A session would tie each client to one replica, and fail while an earlier query still ran there.
            autogenerate_session_id=False,
            pool_mgr=get_pool_manager(maxsize=SHORT_WORK_CLIENTS, ca_cert=own_settings.pop("ca_file", None)),
        )
        self._clock_offset_us = self._quorum = 0
        with opening(place):
            with connect() as first:
                self.is_replicated, needed = prepare(first, name, user)
            self._quorum_of = name if self.is_replicated and "insert_quorum" not in own_settings else None
            ours = partial(connect, database=name, settings=SESSION_SETTINGS | needed | own_settings)
            super().__init__(ours, place, patient=partial(ours, send_receive_timeout=_LONG_WORK_SECONDS))
            self.follow_the_server()

    def now_us(self) -> int:
        """By the server's clock, which is the one that all its writers have in common."""
        return super().now_us() + self._clock_offset_us

    def wait_for_the_others(self) -> None:
        time.sleep(INTERVALS.fresh)

    def follow_the_server(self) -> None:
        """Call every few seconds. Its clock may be set, and it may gain or lose a replica."""
        with self.writing() as client:
            theirs = client.query("SELECT toUnixTimestamp64Micro(now64(6))").result_rows[0][0]
            self._clock_offset_us = theirs - super().now_us()
            if self._quorum_of:
                # With fewer than all replicas, a fold on one of the others could miss a record for good.
                self._quorum = count_replicas(client, self._quorum_of)

    def _ready_to_write(self, client: Client) -> Client:
        if self._quorum:
            client.set_client_setting("insert_quorum", self._quorum)
        return client
