"""`spanfold serve`."""

import logging
import os
from contextlib import ExitStack, closing
from typing import Any

import click

from spanfold.config.destinations import read_destinations
from spanfold.config.prices import load_prices
from spanfold.config.settings import load_settings
from spanfold.errors import StartupError
from spanfold.ingest.decoders import Decoders
from spanfold.server.resources import check_certificate, listen, locked_folder, refuse_a_loop
from spanfold.server.runtime import tune_allocator


@click.command()
@click.option("--host", metavar="ADDRESS", help="Where both ports listen.  [default: 127.0.0.1]")
@click.option("--grpc-port", metavar="PORT", help="For OTLP/gRPC; 0 picks a free one.  [default: 4317]")
@click.option("--http-port", metavar="PORT", help="For OTLP/HTTP and the API.  [default: 4318]")
@click.option("--data-dir", metavar="DIR", help="Where runs are kept.  [default: the platform's data folder]")
@click.option(
    "--clickhouse-url", metavar="URL", help="Keep runs on a ClickHouse server, and not in the data folder."
)
@click.option(
    "--forward-to", multiple=True, metavar="URL", help="Send on what is accepted, as OTLP. May be repeated."
)
@click.option("--tls-cert", metavar="FILE", help="Serve TLS on both ports, with this PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its private key, unless that is in the same file.")
@click.option("--drop-content", is_flag=True, default=None, help="Store no messages, arguments or results.")
@click.option("--redact", multiple=True, metavar="REGEX", help="Mask what matches. May be repeated.")
@click.option(
    "--keep-credentials", is_flag=True, default=None, help="Do not mask keys, cookies and the like."
)
@click.option("--purge-hours", metavar="HOURS", help="How often deleted runs leave the disk.  [default: 6]")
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
    if settings.clickhouse_url and not settings.api_key:
        raise StartupError("with --clickhouse-url, set SPANFOLD_API_KEY, to the same key for every server")
    destinations = read_destinations(settings.forward_to)
    check_certificate(settings.tls_cert, settings.tls_key)
    logging.basicConfig(level=settings.log_level.upper(), format="%(asctime)s %(levelname)s %(message)s")
    os.umask(0o077)
    tune_allocator()
    with ExitStack() as stack:
        if not settings.clickhouse_url:
            stack.enter_context(locked_folder(settings.data_dir))
        http_socket = stack.enter_context(listen(settings.host, settings.http_port, "--http-port"))
        grpc_socket = stack.enter_context(listen(settings.host, settings.grpc_port, "--grpc-port"))
        for destination in destinations:
            refuse_a_loop(destination, http_socket, grpc_socket)
        decoders = stack.enter_context(closing(Decoders()))
        # A second of imports, which help and refusals need not wait for. The decoders load meanwhile.
        from spanfold.server.serve import serve as run_server

        run_server(settings, destinations, decoders, own_prices, http_socket, grpc_socket)
