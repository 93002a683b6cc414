"""Evaluators that are ready to add, by their ids."""

import tomllib
from pathlib import Path
from typing import Any

TEMPLATES: dict[str, dict[str, Any]] = {
    template_id: {
        "name": template_id.removesuffix("_judge"),
        "eval_type": "deterministic" if "rule" in fields else "llm_judge",
    }
    | fields
    for template_id, fields in tomllib.loads(
        Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    ).items()
}
