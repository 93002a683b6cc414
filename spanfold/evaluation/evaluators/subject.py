"""A run as an evaluator sees it. Most need only its row, so its records are read when one asks for more."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Self
from uuid import UUID

from more_itertools import chunked

from spanfold.errors import NotFoundError
from spanfold.fold.detail.content import records_for_step, span_with_content
from spanfold.fold.detail.outline import last_chat, steps, uncut
from spanfold.fold.run import FoldedRun
from spanfold.insights.stories import Stories
from spanfold.insights.story import Story
from spanfold.mapping.facts import Facts
from spanfold.model.record import TraceKey
from spanfold.model.trace import RUN_TEXT_CHARS, TraceSpan
from spanfold.runs.reading import Runs
from spanfold.storage.runs.scoring import Scorable

_STEPS_A_READ = 50


class Subject:
    def __init__(self, runs: Runs, workspace: str, scorable: Scorable) -> None:
        self._runs = runs
        self._story: Story | None = None
        self.run, self.tools = scorable
        self.key = TraceKey(workspace, UUID(self.run.id).bytes)

    @classmethod
    def of(cls, runs: Runs, workspace: str, trace_id: str) -> Self:
        """From the run's records, so that it need not be in the list yet."""
        folded = runs.find(workspace, trace_id)
        tools = [(each.tool_name, each.status) for each in folded.row.steps.tools]
        subject = cls(runs, workspace, Scorable(runs.outlines([folded])[0], tools))
        subject._folded = folded
        return subject

    @cached_property
    def answer(self) -> str:
        """Whole, where the run's `final_output` was cut and its last call has the rest."""
        cut = self.run.final_output or ""
        if len(cut) < RUN_TEXT_CHARS or not (call := last_chat(self._folded)):
            return cut
        output = self._runs.call_alone(self._folded, call).output
        return uncut(cut, [output.content.strip()] if output and output.content else []) or cut

    @property
    def story(self) -> Story:
        """Call `read_stories` first."""
        if not self._story:
            raise NotFoundError("no such trace")
        return self._story

    def steps(self, is_wanted: Callable[[Facts], bool], most: int) -> Iterator[TraceSpan]:
        """The last of such steps, with their content."""
        run = self._folded
        for nodes in chunked([node for node in steps(run) if is_wanted(node.facts)][-most:], _STEPS_A_READ):
            wanted = {record_id for node in nodes for record_id in records_for_step(run, node, [])}
            for _, library in self._runs.libraries([(run, wanted)]):
                yield from (span_with_content(run, node, library) for node in nodes)

    @cached_property
    def _folded(self) -> FoldedRun:
        return self._runs.find(self.key.workspace, self.run.id)


def read_stories(subjects: list[Subject], runs: Runs, stories: Stories) -> None:
    """Many runs are read together far more quickly than one by one. They are of one workspace."""
    if wanted := {subject.key: subject for subject in subjects if not subject._story}:
        told = stories.of(runs.existing([*wanted]))
        stories.add_earlier_questions(subjects[0].key.workspace, told)
        by_id = {story.run.id: story for story in told}
        for subject in wanted.values():
            subject._story = by_id.get(subject.run.id)
