"""`spanfold serve`."""

from typing import Any

import click

from spanfold.config.settings import load_settings
from spanfold.server.start import start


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
@click.option(
    "--alert-to",
    multiple=True,
    metavar="NAME=URL",
    help="A place that alerts may go to, as an Apprise URL. May be repeated.",
)
@click.option("--public-url", metavar="URL", help="How people reach the dashboard, for the links in alerts.")
@click.option("--tls-cert", metavar="FILE", help="Serve TLS on both ports, with this PEM certificate chain.")
@click.option("--tls-key", metavar="FILE", help="Its private key, unless that is in the same file.")
@click.option("--drop-content", is_flag=True, default=None, help="Store no messages, arguments or results.")
@click.option("--redact", multiple=True, metavar="REGEX", help="Mask what matches. May be repeated.")
@click.option(
    "--keep-credentials", is_flag=True, default=None, help="Do not mask keys, cookies and the like."
)
@click.option("--purge-hours", metavar="HOURS", help="How often deleted runs leave the disk.  [default: 6]")
@click.option(
    "--workers", metavar="N", help="Processes that map records.  [default: one a core, from 2 to 8]"
)
@click.option("--prices-file", metavar="FILE", help="A TOML file with prices for your own models.")
@click.option("--log-level", metavar="LEVEL", help="debug, info, warning or error.  [default: warning]")
def serve(**flags: Any) -> None:
    """Receive OpenTelemetry and serve the traces API.

    Each option is also a variable, such as SPANFOLD_DATA_DIR. SPANFOLD_API_KEY sets the key; without it,
    the first start makes one.
    """
    start(load_settings(flags))
