"""GitHub Copilot's CLI, which follows the conventions."""

import re

from spanfold.mapping.content.gist import last_user_text
from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Reading
from spanfold.mapping.source import Source
from spanfold.mapping.traits import Sign, Traits

_CLOCK = re.compile(r"\A<current_datetime>[^<]*</current_datetime>\s*")


def read(source: Source, reading: Reading) -> None:
    # It names itself as the provider, even when it calls another with the user's own key.
    if reading.provider == "github":
        reading.provider = None
    if reading.kind in (Kind.AGENT, Kind.CHAT) and (text := last_user_text(reading.input)):
        reading.question = _CLOCK.sub("", text)


_TRAITS = Traits(
    own_scopes=("github.copilot",), signs=(Sign(scope="github.copilot", attributes=("github.copilot.",)),)
)
DIALECT = Dialect(read, scopes=("github.copilot",), omits_an_empty_cache=True, traits=_TRAITS)
