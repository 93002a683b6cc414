"""The server's settings. Each is a flag and a SPANFOLD_* variable, and the flag wins."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from spanfold.errors import StartupError

# In the data folder, while a server runs there. The other commands find the server by it.
ADDRESS_FILE = "address"

Port = Annotated[int, Field(ge=0, le=65535)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(lambda text: text.lower())]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SPANFOLD_", env_ignore_empty=True)

    host: str = Field("127.0.0.1", min_length=1)
    grpc_port: Port = 4317
    http_port: Port = 4318
    data_dir: UserPath = Field(default_factory=lambda: user_data_path("spanfold", appauthor=False))
    prices_file: UserPath | None = None
    log_level: LogLevel = "warning"
    api_key: SecretStr | None = None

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
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return Settings(**given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        name = str(error["loc"][0])
        setting = f"--{name.replace('_', '-')}" if name in given else f"SPANFOLD_{name.upper()}"
        value = "" if name == "api_key" else f" {error['input']!r}"
        raise StartupError(f"bad {setting}{value}: {error['msg'].removeprefix('Value error, ')}") from None
