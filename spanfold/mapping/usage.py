"""Token counts in one sense, whatever the emitter left out of them."""

import re

from spanfold.mapping.facts import Usage
from spanfold.mapping.reading import Reading
from spanfold.mapping.scalars import as_label

# Their providers bill thinking as output, and count it only in the total.
_THINKS_APART = re.compile(r"gemini|grok").search


def usage_in(reading: Reading) -> Usage | None:
    # An emitter with names of its own may have left anything out of its total, and not only the thinking.
    model = None if reading.counts_are_guessed else as_label(reading.response_model or reading.request_model)
    count = reading.counts.get
    sent, produced = count("input"), count("output")
    read, written, reasoning = count("cache_read"), count("cache_write"), count("reasoning")
    if sent is None and produced is None and not read and not written:
        return None
    cached, thought = (read or 0) + (written or 0), reasoning or 0
    # Some emitters pass on a provider's counts that leave these out. A part larger than its whole shows it,
    # and so does a total that is over by just that much.
    unexplained = count("total", 0) - (sent or 0) - (produced or 0)
    is_unreported = reasoning is None and None not in (sent, produced) and unexplained != cached
    if unexplained > 0 and is_unreported and _THINKS_APART(model or ""):
        reasoning = thought = unexplained
    if cached and (cached > (sent or 0) or unexplained in (cached, cached + thought)):
        sent = (sent or 0) + cached
    if thought and (thought > (produced or 0) or unexplained in (thought, cached + thought)):
        produced = (produced or 0) + thought
    return Usage(sent, produced, read, written, reasoning)


def differs_from_its_total(usage: Usage, counts: dict[str, int]) -> bool:
    """A total may leave out the cache and the reasoning. Any other difference shows a wrong count."""
    whole = (usage.input or 0) + (usage.output or 0)
    parts = (usage.cache_read or 0) + (usage.cache_write or 0) + (usage.reasoning or 0)
    return bool(total := counts.get("total")) and not whole - parts <= (total or 0) <= whole
