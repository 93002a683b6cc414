"""Carries the docstrings of a dataclass's fields into the OpenAPI document."""

from pydantic import with_config

documented = with_config(use_attribute_docstrings=True)
