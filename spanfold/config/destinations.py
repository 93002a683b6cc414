"""Where records are forwarded: a URL, with its options as the query."""

import os
import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal
from urllib.parse import parse_qs, unquote, urlsplit

from pydantic import BaseModel, ConfigDict, FilePath, ValidationError

from spanfold.errors import StartupError
from spanfold.model.schema import Moment, WorkspaceName

HEADERS_VARIABLE = "SPANFOLD_FORWARD_HEADERS"

_DEFAULT_PORTS = {"http": 80, "https": 443, "grpc": 4317, "grpcs": 443}
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+)\s*=\s*([ -~]*)", re.ASCII)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    workspace: list[WorkspaceName] = []
    signal: Literal["traces", "logs"] | None = None
    genai: bool = False
    since: Moment | None = None
    compression: Literal["none", "gzip"] = "none"
    headers_from: str | None = None
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None


@dataclass(frozen=True)
class Destination:
    scheme: str
    host: str
    port: int
    path: str
    options: Options
    headers: dict[str, str] = field(repr=False)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"

    @property
    def name(self) -> str:
        """For logs and metrics. It holds no secret."""
        return self.url + (f" ({', '.join(self.options.workspace)})" if self.options.workspace else "")

    @property
    def task(self) -> str:
        """What its position is saved under. New headers or certificates leave it the same."""
        return "forward " + self._digest(self.url)

    @property
    def host_identity(self) -> str:
        """The same for another scheme, port or path on this host."""
        return self._digest(self.host)

    def _digest(self, place: str) -> str:
        identity = (
            place,
            sorted(self.options.workspace),
            self.options.since and self.options.since.timestamp(),
        )
        return sha256(repr(identity).encode()).hexdigest()[:16]


def read_destinations(urls: list[str]) -> list[Destination]:
    if (
        len(urls) > 1
        and os.environ.get(HEADERS_VARIABLE)
        and not any(HEADERS_VARIABLE in url for url in urls)
    ):
        raise StartupError(
            f"{HEADERS_VARIABLE} would go to every destination: add ?headers_from={HEADERS_VARIABLE} to "
            "the one that it is for"
        )
    destinations = [_read(url, len(urls) == 1) for url in urls]
    if len({destination.task for destination in destinations}) < len(destinations):
        raise StartupError("bad --forward-to: one destination is given twice")
    return destinations


def _read(url: str, is_the_only_one: bool) -> Destination:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise StartupError("bad --forward-to: its host or port cannot be read") from None
    if parts.username is not None:
        raise StartupError(f"bad --forward-to: give credentials as a header, in {HEADERS_VARIABLE}")
    shown = f"bad --forward-to {url.partition('?')[0]!r}"
    if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
        raise StartupError(f"{shown}: it must begin with http://, https://, grpc:// or grpcs://")
    given = {
        name: values if name == "workspace" else values[-1]
        for name, values in parse_qs(parts.query.replace("+", "%2B"), keep_blank_values=True).items()
    }
    try:
        options = Options.model_validate(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        reason = (
            f"the options are {', '.join(Options.model_fields)}"
            if error["type"] == "extra_forbidden"
            else error["msg"]
        )
        raise StartupError(f"{shown}: {error['loc'][0]}: {reason}") from None
    if (options.ca_file or options.cert_file) and not parts.scheme.endswith("s"):
        raise StartupError(f"{shown}: certificates need https:// or grpcs://")
    if options.headers_from and options.headers_from not in os.environ:
        raise StartupError(f"{shown}: the variable in headers_from is not set")
    variable = options.headers_from or (HEADERS_VARIABLE if is_the_only_one else "")
    # Logs go to a path of their own beside it.
    path = parts.path.rstrip("/").removesuffix("/v1/traces")
    return Destination(
        parts.scheme, parts.hostname, port or _DEFAULT_PORTS[parts.scheme], path, options, _headers(variable)
    )


def _headers(variable: str) -> dict[str, str]:
    """As in OTEL_EXPORTER_OTLP_HEADERS."""
    pairs = [
        _HEADER.fullmatch(unquote(pair).strip())
        for pair in os.environ.get(variable, "").split(",")
        if pair.strip()
    ]
    if not all(pairs):
        raise StartupError(f"bad {variable}: write it as name=value,name=value in printable ASCII")
    return {pair[1].lower(): pair[2] for pair in pairs if pair}
