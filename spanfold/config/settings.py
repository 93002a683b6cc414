"""The server's settings. Each is a flag and a SPANFOLD_* variable, and the flag wins."""

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from spanfold.config.redaction import Redaction
from spanfold.errors import StartupError
from spanfold.model.provider import PROVIDERS, Provider

# In the data folder, while a server runs there. The other commands find the server by it.
ADDRESS_FILE = "address"

Port = Annotated[int, Field(ge=0, le=65535)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda text: text.lower())]


def _listed(separator: str, value: Any) -> Any:
    """A variable holds several values as one text."""
    return list(filter(None, re.split(separator, value))) if isinstance(value, str) else value


def _a_pattern(pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None


def _usual_workers() -> int:
    """One a core. Two let small requests pass a huge one, and past eight they would only take memory."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(max(cores, 2), 8)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SPANFOLD_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", min_length=1)
    grpc_port: Port = 4317
    http_port: Port = 4318
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("spanfold", appauthor=False))
    prices_file: UserPath | None = None
    log_level: LogLevel = "warning"
    api_key: SecretStr | None = None
    clickhouse_url: SecretStr | None = None
    forward_to: Annotated[list[str], NoDecode, BeforeValidator(partial(_listed, r"[\s,]+"))] = []
    alert_to: Annotated[list[str], NoDecode, BeforeValidator(partial(_listed, r"\s+"))] = []
    public_url: HttpUrl | None = None
    tls_cert: UserPath | None = None
    tls_key: UserPath | None = None
    drop_content: bool = False
    redact: Annotated[
        list[Annotated[str, AfterValidator(_a_pattern)]],
        NoDecode,
        BeforeValidator(partial(_listed, r"[\r\n]+")),
    ] = []
    keep_credentials: bool = False
    workers: int = Field(default_factory=_usual_workers, ge=1, le=256)
    purge_hours: float = Field(6, gt=0, le=8760)
    openai_url: HttpUrl = HttpUrl("https://api.openai.com/v1")
    anthropic_url: HttpUrl = HttpUrl("https://api.anthropic.com/v1")
    google_url: HttpUrl = HttpUrl("https://generativelanguage.googleapis.com/v1beta")

    @property
    def model_urls(self) -> dict[Provider, str]:
        return {name: str(getattr(self, f"{name}_url")).rstrip("/") for name in PROVIDERS}

    @property
    def redaction(self) -> Redaction:
        return Redaction(not self.keep_credentials, self.redact, self.drop_content)

    @field_validator("clickhouse_url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            parts = urlsplit(url.get_secret_value() if url else "http://none")
            is_good = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_good = False
        if not is_good:
            raise ValueError(
                "write it as http(s)://user:password@host:8123/database, with the password URL-encoded"
            )
        return url

    @field_validator("api_key")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        text = key.get_secret_value().strip()
        if not re.fullmatch(r"[!-~]+", text):
            raise ValueError("a key is printable ASCII with no spaces")
        return SecretStr(text)


def load_settings(flags: dict[str, Any]) -> Settings:
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        return Settings(**given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        setting = f"--{name.replace('_', '-')}" if name in given else f"SPANFOLD_{name.upper()}"
        value = "" if name.endswith(("api_key", "_url")) else f" {error['input']!r}"
        raise StartupError(f"bad {setting}{value}: {error['msg'].removeprefix('Value error, ')}") from None
