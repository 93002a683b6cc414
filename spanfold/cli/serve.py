"""`spanfold serve`."""

import logging
import os
from contextlib import ExitStack, closing
from typing import Any

import click

from spanfold.config.prices import load_prices
from spanfold.config.settings import load_settings
from spanfold.errors import StartupError
from spanfold.ingest.decoders import Decoders
from spanfold.server.resources import listen, locked_folder
from spanfold.server.runtime import tune_allocator


@click.command()
@click.option("--host", metavar="ADDRESS", help="Where both ports listen.  [default: 127.0.0.1]")
@click.option("--grpc-port", metavar="PORT", help="For OTLP/gRPC; 0 picks a free one.  [default: 4317]")
@click.option("--http-port", metavar="PORT", help="For OTLP/HTTP and the API.  [default: 4318]")
@click.option("--data-dir", metavar="DIR", help="Where runs are kept.  [default: the platform's data folder]")
@click.option("--prices-file", metavar="FILE", help="A TOML file with prices for your own models.")
@click.option("--log-level", metavar="LEVEL", help="debug, info, warning or error.  [default: warning]")
def serve(**flags: Any) -> None:
    """Receive OpenTelemetry and serve the traces API.

    Each option is also a variable, such as SPANFOLD_DATA_DIR. SPANFOLD_API_KEY sets the key; without it,
    the first start makes one.
    """
    settings = load_settings(flags)
    own_prices = load_prices(settings.prices_file) if settings.prices_file else {}
    if settings.http_port == settings.grpc_port != 0:
        raise StartupError(f"--http-port and --grpc-port are both {settings.http_port}: they must differ")
    logging.basicConfig(level=settings.log_level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    tune_allocator()
    with ExitStack() as stack:
        stack.enter_context(locked_folder(settings.data_dir))
        http_socket = stack.enter_context(listen(settings.host, settings.http_port, "--http-port"))
        grpc_socket = stack.enter_context(listen(settings.host, settings.grpc_port, "--grpc-port"))
        decoders = stack.enter_context(closing(Decoders(own_prices)))
        # A second of imports, which help and refusals need not wait for. The decoders load meanwhile.
        from spanfold.server.serve import serve as run_server

        run_server(settings, decoders, http_socket, grpc_socket)
