"""The operator's prices file."""

import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from spanfold.errors import StartupError

Dollars = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class _Price(BaseModel):
    """For a million tokens."""

    model_config = ConfigDict(extra="forbid")

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


def load_prices(path: Path) -> dict[str, dict[str, Decimal | None]]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"), parse_float=Decimal)
        prices = TypeAdapter(dict[str, _Price]).validate_python(tables)
    except OSError as error:
        raise StartupError(f"cannot read the prices file {path}: {error.strerror}") from None
    except UnicodeError:
        raise StartupError(f"the prices file {path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise StartupError(f"the prices file {path} is not valid TOML: {error}") from None
    except ValidationError as invalid:
        raise StartupError(f"in the prices file {path}, {_explain(invalid)}") from None
    return {model: price.model_dump() for model, price in prices.items()}


def _explain(invalid: ValidationError) -> str:
    errors = invalid.errors()
    # An unknown key is usually the cause of the missing one.
    error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
    place = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{place!r}: {error['msg']}"
    if isinstance(error["input"], dict):
        return f'{place!r}: put a model name that has a dot in quotes, as in ["gpt-4.1"]'
    return f"{place!r}: the keys are {', '.join(_Price.model_fields)}"
