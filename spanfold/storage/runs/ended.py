"""Which runs count as ended. One that is not complete does once it has been quiet for long enough."""

from spanfold.model.trace import QUIET_SECONDS_AFTER_ITS_AGENT, QUIET_SECONDS_OTHERWISE

_WAIT_SECONDS = f"if(agent_ended, {QUIET_SECONDS_AFTER_ITS_AGENT}, {QUIET_SECONDS_OTHERWISE})"
ENDS_US = f"if(complete, 0, last_arrival_us + toInt64({_WAIT_SECONDS}) * 1000000)"
"""SQL for the time at which a run counts as ended, unless more of it arrives. It is 0 for a complete run."""


def has_ended(now_us: int) -> str:
    return f"{ENDS_US} <= {int(now_us)}"
