"""What comes before the store is opened: checking the settings, and taking the folder and the ports."""

import gc
import logging
import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import BinaryIO

from spanfold.config.destinations import read_destinations
from spanfold.config.prices import load_prices
from spanfold.config.settings import Settings
from spanfold.errors import StartupError
from spanfold.ingest.workers import Workers
from spanfold.server.resources import check_certificate, listen, locked_folder, refuse_a_loop
from spanfold.server.runtime import tune_allocator


def start(settings: Settings) -> None:
    """Serves until a signal comes."""
    own_prices = load_prices(settings.prices_file) if settings.prices_file else {}
    if settings.http_port == settings.grpc_port != 0:
        raise StartupError(f"--http-port and --grpc-port are both {settings.http_port}: they must differ")
    if settings.clickhouse_url and not settings.api_key:
        raise StartupError("with --clickhouse-url, set SPANFOLD_API_KEY, to the same key for every server")
    destinations = read_destinations(settings.forward_to)
    check_certificate(settings.tls_cert, settings.tls_key)
    # Below a warning, the libraries that call models and send alerts would log prompts and addresses.
    others = "ERROR" if settings.log_level == "error" else "WARNING"
    logging.basicConfig(level=others, format="%(asctime)s %(levelname)s %(message)s")
    for name in ("spanfold", "uvicorn"):
        logging.getLogger(name).setLevel(settings.log_level.upper())
    os.umask(0o077)
    tune_allocator()
    # Imports make no garbage, and collecting takes a quarter of their time. Serving turns it on again.
    gc.disable()
    with ExitStack() as stack:
        if not settings.clickhouse_url:
            stack.enter_context(locked_folder(settings.data_dir))
        http_socket = stack.enter_context(listen(settings.host, settings.http_port, "--http-port"))
        grpc_socket = stack.enter_context(listen(settings.host, settings.grpc_port, "--grpc-port"))
        for destination in destinations:
            refuse_a_loop(destination, http_socket, grpc_socket)
        workers = stack.enter_context(closing(Workers(settings.workers)))
        # A second of imports, which help and refusals need not wait for. The workers load meanwhile.
        from spanfold.server.serve import serve as run_server

        run_server(settings, destinations, workers, own_prices, http_socket, grpc_socket)


def restore_into(folder: Path, archive: BinaryIO) -> None:
    # Loaded here so that the other commands do not wait for ClickHouse.
    from spanfold.storage.engine.backup import restore

    os.umask(0o077)
    with locked_folder(folder):
        restore(archive, folder)
