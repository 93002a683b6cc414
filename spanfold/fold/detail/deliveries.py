"""Where in a run's messages each delivered skill stands."""

from collections.abc import Iterable, Sequence

from spanfold.model.skill import DeliverySite
from spanfold.model.trace import LlmCallRecord


def first_sites(bodies: Iterable[tuple[str, str]], calls: Sequence[LlmCallRecord]) -> Iterable[DeliverySite]:
    """Takes each skill's name and body. Later calls repeat a body, so each has one place."""
    for name, body in bodies:
        sites = (
            DeliverySite(name, call.id, index, message.role, start, start + len(body))
            for call in calls
            for index, message in enumerate(call.rendered_input or ())
            if (start := (message.content or "").find(body)) >= 0
        )
        if site := next(sites, None):
            yield site
