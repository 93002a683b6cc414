"""Records that may or may not belong to a run of another trace."""

from hypothesis import strategies as st

from tests.support.otlp import Trace, traces
from tests.support.recordings import Sent
from tests.test_groups import codex_event
from tests.test_joins import score_of


@st.composite
def records_that_may_join(draw):
    """Four traces by three tracers, scores, and a session, with few ids, counts and times between them."""
    second, response_id = draw(st.integers(0, 3)), draw(st.sampled_from(["x", "resp_" + "y" * 20]))
    match draw(st.sampled_from(["call", "call", "call", "agent", "score", "prompt", "usage"])):
        case "score":
            return Sent(score_of(response_id, second * 1000), "logs")
        case "prompt":
            return Sent(codex_event("user_prompt", second, prompt="Go"), "logs")
        case "usage":
            return Sent(
                codex_event("sse_event", second, input_token_count="10", output_token_count="1"), "logs"
            )
        case kind:
            number = draw(st.integers(1, 4))
    trace, at = (
        Trace(bytes([number] * 16)),
        (second * 1000, second * 1000 + draw(st.sampled_from([500, 900]))),
    )
    named = {"gen_ai.response.id": response_id} if draw(st.booleans()) else {}
    call = trace.chat(draw(st.integers(2, 3)), 1, (draw(st.sampled_from([10, 20])), 1), named, at=at)
    return Sent(traces(call if kind == "call" else trace.agent(1, at=(0, 4000)), scope="abca"[number - 1]))
