"""How a command finds the running server."""

import ssl
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from spanfold.client import Client
from spanfold.config.first_key import KEY_FILE, read_key
from spanfold.config.settings import ADDRESS_FILE, Settings, load_settings
from spanfold.errors import CommandError
from spanfold.server.banner import local_url


def with_client(workspace_option: bool = True) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Adds the options that find the server, and passes the command a Client."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option(
            "--url",
            envvar="SPANFOLD_URL",
            metavar="URL",
            help="The server. Its key is read from SPANFOLD_API_KEY.",
        )
        @click.option("--data-dir", metavar="DIR", help="Or the folder of a server on this machine.")
        @wraps(command)
        def run(url: str | None, data_dir: str | None, workspace: str | None = None, **options: Any) -> Any:
            client = _connect(url, load_settings({"data_dir": data_dir}), workspace)
            click.get_current_context().call_on_close(client.close)
            return command(client, **options)

        workspace = click.option(
            "--workspace", envvar="SPANFOLD_WORKSPACE", metavar="NAME", help="One of the key's workspaces."
        )
        return workspace(run) if workspace_option else run

    return decorate


def _connect(url: str | None, settings: Settings, workspace: str | None) -> Client:
    address, key_file = settings.data_dir / ADDRESS_FILE, settings.data_dir / KEY_FILE
    found = (
        address.read_text() if address.exists() else local_url(settings.host, settings.http_port, settings)
    )
    own, _, certificate = found.partition("\n")
    url = (url if "://" in url else f"http://{url}").rstrip("/") if url else own
    # The folder's key goes to the folder's server, and to no other.
    is_own = url.replace("//localhost:", "//127.0.0.1:") == own
    if settings.api_key:
        key = settings.api_key.get_secret_value()
    elif not (is_own and key_file.exists()):
        raise CommandError("no API key: set SPANFOLD_API_KEY, or give the --data-dir of a running server")
    elif not address.exists():
        raise CommandError(f"no server is running on {settings.data_dir}: start one with `spanfold serve`")
    else:
        key = read_key(key_file)
    # Loading the certificates takes longer than most requests, and plain HTTP needs none.
    is_plain = url.startswith("http://")
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else _trust(certificate if is_own else "")
    return Client(url, key, workspace, trust)


def _trust(own_certificate: str) -> ssl.SSLContext:
    """The folder's server is known by its very certificate, whose names need not include this address."""
    context = ssl.create_default_context(cafile=own_certificate or None)
    if own_certificate:
        context.check_hostname = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
