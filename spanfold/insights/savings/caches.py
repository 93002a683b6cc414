"""Each provider's rules for its prompt cache."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path

import msgspec


class CacheRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    models: str
    least_tokens: int
    seconds: int
    to_switch_on: str
    other_minimums: dict[str, int] = {}
    step_tokens: int = 1
    longer_seconds: int = 0
    longer_write_factor: float | None = None
    is_automatic: bool = True
    to_keep_longer: str = ""

    def cached_of(self, tokens: float) -> int:
        """Gives how much of a prefix of this length would be read from the cache."""
        return int(tokens) // self.step_tokens * self.step_tokens if tokens >= self.least_tokens else 0


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_EVERY = msgspec.convert(_TABLE["cache"], list[CacheRules])


@lru_cache(maxsize=1024)
def rules_for(model_name: str) -> CacheRules | None:
    name = model_name.lower()
    if not (rules := next((each for each in _EVERY if re.search(each.models, name)), None)):
        return None
    own = (least for models, least in rules.other_minimums.items() if re.search(models, name))
    return msgspec.structs.replace(rules, least_tokens=next(own, rules.least_tokens))
