"""The runs that an agent's active manifest has outdated, as prompts to run again."""

from itertools import islice

from more_itertools import unique_everseen

from spanfold.evaluation.releases.replay_shapes import StalePrompt, StaleSession, StaleTurn
from spanfold.manifests.compatibility import Compatibility
from spanfold.model.evaluation import Decision
from spanfold.model.filters import RunFilters
from spanfold.runs.reading import Runs

_MAX_TURNS = 500


def stale_prompts(
    runs: Runs, workspace: str, agent_name: str, verdict: Decision | None, limit: int
) -> list[StalePrompt]:
    """The latest first."""
    filters = RunFilters.given(agent_name=agent_name, compat_status=verdict or ["replay", "drop"])
    return [
        StalePrompt(
            trace_id=run.id,
            user_input=run.user_input or "",
            original_output=run.final_output or "",
            verdict=run.compat.status,
            agent_name=run.agent_name,
            manifest_id=run.manifest_id,
            session_id=run.session_id,
            created_at=run.created_at,
            replay_context={"compat_reason": "; ".join(run.compat.reasons), "tools_used": run.tool_names},
        )
        for run in islice(runs.summaries(workspace, filters), limit)
        if run.compat and run.compat.status
    ]


def stale_sessions(
    runs: Runs,
    compatibility: Compatibility,
    workspace: str,
    agent_name: str,
    verdict: Decision | None,
    limit: int,
) -> list[StaleSession]:
    """Each with all its turns, of which those that are outdated are the triggers. A run alone is one turn."""
    wanted, sessions = [verdict] if verdict else ["replay", "drop"], []
    stale = runs.summaries(workspace, RunFilters.given(agent_name=agent_name, compat_status=wanted))
    for first in islice(unique_everseen(stale, lambda run: run.session_id or run.id), limit):
        same = RunFilters.given(agent_name=agent_name, session_id=first.session_id)
        own = (
            list(islice(runs.summaries(workspace, same, "started_at"), _MAX_TURNS))
            if first.session_id
            else [first]
        )
        turns = [
            StaleTurn(
                turn_index=index,
                trace_id=run.id,
                user_input=run.user_input or "",
                original_output=run.final_output or "",
                verdict=(status := (compat and compat.status) or "keep"),
                is_trigger=status in wanted,
            )
            for index, (run, compat) in enumerate(zip(own, compatibility.of(workspace, own), strict=True))
        ]
        sessions.append(
            StaleSession(
                session_id=first.session_id,
                agent_name=agent_name,
                verdict=(first.compat and first.compat.status) or "replay",
                turns=turns,
                total_turns=len(turns),
                trigger_count=sum(turn.is_trigger for turn in turns),
            )
        )
    return sessions
