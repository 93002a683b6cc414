"""Two runs side by side, and the run that is worth comparing a failed one with."""

from collections import Counter
from functools import partial
from math import log, sqrt

from spanfold.errors import NotFoundError
from spanfold.fold.run import FoldedRun
from spanfold.ingest.helpers import Helpers
from spanfold.insights.alignment import aligned
from spanfold.insights.problems.checks import CHECKS
from spanfold.insights.problems.results import is_an_error
from spanfold.insights.problems.wording import WORD
from spanfold.insights.stories import Stories
from spanfold.insights.story import Story
from spanfold.model.insights import ProblemKind, RunDiff
from spanfold.model.marks import ROW_MARK
from spanfold.runs.reading import Runs
from spanfold.storage.engine.database import Database
from spanfold.storage.runs.neighbours import Neighbours

_BYTES_A_RUN, _BYTES_A_CANDIDATE = 16 * 2**20, 2**17
_CANDIDATES, _CANDIDATES_RECORDS, _LOOKED_AT_CHARS = 100, 10_000, 20_000
_FEW_STEPS = 100
_BAD_ENDS: tuple[ProblemKind, ...] = ("gave_up", "cut_off", "tool_loop")


class Diffs:
    def __init__(self, database: Database, runs: Runs, stories: Stories, helpers: Helpers) -> None:
        self._runs, self._stories, self._helpers = runs, stories, helpers
        self._neighbours = Neighbours(database)

    def between(self, workspace: str, trace_id: str, other_id: str | None) -> RunDiff:
        """With no other id, it takes the most similar run that went well."""
        run = self._runs.find(workspace, trace_id)
        other = self._runs.find(workspace, other_id) if other_id else self._most_similar(run)
        if len(stories := self._stories.of([run, other], _BYTES_A_RUN)) < 2:
            raise NotFoundError("a run was deleted while it was being read")
        job = partial(aligned, stories[0], stories[1])
        return (
            self._helpers.run(job)
            if sum(len(story.calls) + len(story.uses) for story in stories) > _FEW_STEPS
            else job()
        )

    def _most_similar(self, run: FoldedRun) -> FoldedRun:
        """The list's rows give the candidates, and what was said in them decides."""
        workspace, summary = run.key.workspace, run.row.summary
        most = min(_CANDIDATES, max(_CANDIDATES_RECORDS // max(run.row.record_count, 1), 3))
        found, _ = self._runs.find_all(workspace, self._neighbours.alike(workspace, summary, most))
        stories = {story.run.id: story for story in self._stories.of([run, *found], _BYTES_A_CANDIDATE)}
        words = {run_id: _words_of(story) for run_id, story in stories.items()}
        counts = Counter(word for own in words.values() for word in own)

        def weight(some: set[str]) -> float:
            return sum(log((1 + len(words)) / counts[word]) ** 2 for word in some)

        def fitness(each: FoldedRun) -> tuple[bool, bool, float]:
            other, row = each.row.summary, summary.metadata.get(ROW_MARK)
            own = words[other.id]
            likeness = weight(own & words.get(summary.id, set())) / sqrt(weight(own) or 1)
            return _went_well(stories[other.id]), bool(row) and other.metadata.get(ROW_MARK) == row, likeness

        if not (
            best := max((each for each in found if each.row.summary.id in stories), key=fitness, default=None)
        ):
            raise NotFoundError("this agent has no other run that went well: name one to compare with")
        return best


def _went_well(story: Story) -> bool:
    """An error that the agent got past does not count against it."""
    ends_in_an_error = any(is_an_error(use.result or "") for use in story.uses[-1:])
    return not (ends_in_an_error or any(CHECKS[kind](story).is_there for kind in _BAD_ENDS))


def _words_of(story: Story) -> set[str]:
    """Takes what the user said and what the tools were given."""
    said = {part.text for call in story.calls for part in call.prompt if part.role == "user"}
    used = (f"{use.name} {use.arguments or ''}" for use in story.uses)
    text = " ".join([story.run.user_input or "", *used, *sorted(said)])
    return set(WORD.findall(text[:_LOOKED_AT_CHARS].casefold()))
