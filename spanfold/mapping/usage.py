"""Token counts in one sense, whatever the emitter left out of them."""

import re

from spanfold.mapping.facts import Usage

# Their providers bill thinking as output, and count it only in the total.
_THINKS_APART = re.compile(r"gemini|grok").search


def usage_of(counts: dict[str, int], model: str | None) -> Usage | None:
    count = counts.get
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
