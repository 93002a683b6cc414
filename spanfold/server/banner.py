"""The start-up text."""

from shlex import quote as shell_quote
from urllib.parse import quote as url_quote

from spanfold.config.first_key import FirstKey
from spanfold.config.settings import Settings
from spanfold.server.resources import authority

_REACHED_AT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def local_url(host: str, http_port: int, settings: Settings) -> str:
    return ("https://" if settings.tls_cert else "http://") + authority(
        _REACHED_AT.get(host, host), http_port
    )


def banner(
    host: str,
    http_port: int,
    grpc_port: int,
    settings: Settings,
    store: str,
    key: FirstKey,
    ticket: str | None,
) -> str:
    """Without a ticket for the dashboard, it shows no secret."""
    url = local_url(host, http_port, settings)
    if ticket:
        in_environment = shell_quote("authorization=Bearer%20" + url_quote(key.secret, safe=""))
        header, plain = shell_quote("Authorization: Bearer " + key.secret), shell_quote(key.secret)
    else:
        secret = f"$(cat {shell_quote(str(key.file))})" if key.file else "$SPANFOLD_API_KEY"
        in_environment, header = f'"authorization=Bearer%20{secret}"', f'"Authorization: Bearer {secret}"'
        plain = f'"{secret}"'
    return f"""\
Spanfold is ready.
  OTLP/HTTP and API  {url.partition(":")[0]}://{authority(host, http_port)}  (API reference at /docs)
  OTLP/gRPC          {authority(host, grpc_port)}
  {"ClickHouse " if settings.clickhouse_url else "Data folder"}        {store}
  API key            {key.file or "from SPANFOLD_API_KEY"}

Open the dashboard:
  {url}/{f"sign-in?ticket={ticket}" if ticket else "traces"}

Paste into your agent's shell:
  export OTEL_EXPORTER_OTLP_ENDPOINT={shell_quote(url)}
  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
  export OTEL_EXPORTER_OTLP_HEADERS={in_environment}

Or, for the decimalai SDK:
  export DECIMAL_BASE_URL={shell_quote(url)} DECIMAL_API_KEY={plain}

Then read its runs:
  curl -H {header} {shell_quote(url + "/api/v1/traces")}
"""
