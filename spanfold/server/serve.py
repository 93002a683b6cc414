"""Runs the store, the pipeline and both ports until a signal comes."""

import asyncio
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import uvicorn
import uvloop
from grpc import ssl_server_credentials

from spanfold.access.keys import masking_salt
from spanfold.api.app import create_app
from spanfold.api.origins import NamedOrigins
from spanfold.config.destinations import Destination
from spanfold.config.first_key import FirstKey, first_key
from spanfold.config.settings import ADDRESS_FILE, Settings
from spanfold.dashboard.app import add_dashboard
from spanfold.errors import StartupError
from spanfold.features import Features
from spanfold.ingest.workers import OwnPrices, Workers
from spanfold.mapping.facts import REVISION
from spanfold.mcp.endpoint import mcp_route
from spanfold.receiver.grpc import grpc_server
from spanfold.receiver.http import OtlpReceiver
from spanfold.server.banner import banner, local_url
from spanfold.server.resources import authority
from spanfold.server.runtime import tune_interpreter
from spanfold.server.stores import open_store
from spanfold.server.upgrade import upgrade
from spanfold.server.wiring import start_features
from spanfold.storage.engine.database import opening
from spanfold.storage.engine.migrate import migrate

_GRACE_SECONDS = 15
# Longer than the 90 s for which a Collector keeps an idle connection, so that we never close one under it.
_KEEP_ALIVE_SECONDS = 120


def serve(
    settings: Settings,
    destinations: list[Destination],
    workers: Workers,
    own_prices: OwnPrices,
    http_socket: socket.socket,
    grpc_socket: socket.socket,
) -> None:
    """The data folder is locked if it is used, and both sockets are bound."""
    with ExitStack() as stack:
        url = settings.clickhouse_url
        store = open_store(settings)
        database = store.database
        stack.callback(database.close)
        if not url:
            stack.callback((settings.data_dir / ADDRESS_FILE).unlink, missing_ok=True)
        with opening(database.place):
            migrate(database, REVISION)
            upgrade(database)
            salt = masking_salt(store.entities)
            workers.set_up(own_prices, settings.redaction._replace(salt=salt))
            key = first_key(
                settings.data_dir, settings.api_key.get_secret_value() if settings.api_key else None
            )
            own_url = local_url(http_socket.getsockname()[0], http_socket.getsockname()[1], settings)
            features = start_features(stack, settings, store, workers, key.secret, destinations, own_url)
        place = database.place if url else str(settings.data_dir)
        uvloop.run(_listen(settings, features, place, key, http_socket, grpc_socket))


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are ours: uvicorn would raise them again before the pipeline has drained."""
        yield


async def _listen(
    settings: Settings,
    features: Features,
    store: str,
    key: FirstKey,
    http_socket: socket.socket,
    grpc_socket: socket.socket,
) -> None:
    pipeline, keyring = features.pipeline, features.keyring
    app = create_app(features)
    add_dashboard(app)
    own_url = local_url(http_socket.getsockname()[0], http_socket.getsockname()[1], settings)
    own_urls = [own_url, own_url.replace("127.0.0.1", "localhost"), str(settings.public_url or own_url)]
    app.router.routes.append(mcp_route(features, own_urls))
    http = _HttpServer(
        uvicorn.Config(
            NamedOrigins(OtlpReceiver(app, pipeline, keyring, features.refusals), keyring),
            log_config=None,
            access_log=settings.log_level == "debug",
            lifespan="off",
            # Unlike httptools, h11 bounds the headers that a caller with no key can make us hold.
            http="h11",
            ws="none",
            server_header=False,
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
    )
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    # gRPC cannot take over a socket, so ours has only held the port until now.
    host, grpc_port = grpc_socket.getsockname()[:2]
    grpc_socket.close()
    grpc = grpc_server(pipeline, keyring, features.refusals)
    try:
        if certificate := settings.tls_cert:
            pair = (settings.tls_key or certificate).read_bytes(), certificate.read_bytes()
            grpc.add_secure_port(authority(host, grpc_port), ssl_server_credentials([pair]))
        else:
            grpc.add_insecure_port(authority(host, grpc_port))
    except RuntimeError:
        raise StartupError(
            f"cannot listen on {host} port {grpc_port}: choose another with --grpc-port"
        ) from None
    await grpc.start()
    tune_interpreter()
    serving = asyncio.create_task(http.serve([http_socket]))
    serving.add_done_callback(lambda _: stop.set())
    http_port = http_socket.getsockname()[1]
    if not settings.clickhouse_url:
        (settings.data_dir / ADDRESS_FILE).write_text(
            f"{local_url(host, http_port, settings)}\n{settings.tls_cert or ''}".strip()
        )
    # Output that is not a terminal is usually a log, and a log is no place for a key at every start.
    ticket = features.sign_ins.ticket() if key.is_new or sys.stdout.isatty() else None
    for problem in features.problems():
        print(f"Warning: {problem}.")
    if notice := features.remapping.notice:
        print(notice)
    print(banner(host, http_port, grpc_port, settings, store, key, ticket), flush=True)

    await stop.wait()
    http.should_exit = True
    await asyncio.gather(serving, grpc.stop(_GRACE_SECONDS))
