"""Topics that were kept as an evaluator, which labels every run with one of them."""

from base64 import b64decode, b64encode
from functools import lru_cache

from pydantic import Field

from spanfold.errors import InvalidError
from spanfold.evaluation.evaluators.registry import TOPIC_MODEL, Evaluators
from spanfold.evaluation.evaluators.shapes import Evaluator, Labels, NewEvaluator, Result
from spanfold.evaluation.evaluators.subject import Subject
from spanfold.insights.insights import Insighter
from spanfold.insights.topics.model import TopicModel
from spanfold.model.filters import RunFilters, SavedFilters
from spanfold.model.schema import Body
from spanfold.storage.entities.editing import Entities

OTHER = "other"
# The topics were found in some period or release, and are to label the runs of any.
_LASTING_FILTERS = ("agent_name", "service_name")


class TopicsToKeep(Body):
    name: str = Field("topic", min_length=1, max_length=100, pattern="^[^=<>]+$")
    """The name of the score. Topics that were kept under it before are replaced."""
    filters: SavedFilters = Field(default={})
    """The list's filters, as for finding the topics."""
    labels: Labels = Field(default=[])
    """A name for each topic, in their order. By default they have those words that three people have used."""


class KeptTopics:
    def __init__(self, entities: Entities, evaluators: Evaluators, insighter: Insighter) -> None:
        self._entities, self._evaluators, self._insighter = entities, evaluators, insighter

    def keep(self, workspace: str, wanted: TopicsToKeep) -> Evaluator:
        """Stored runs are labelled in the background."""
        _, found = self._insighter.topics(workspace, RunFilters.given(**wanted.filters))
        if not found.topics:
            raise InvalidError("these runs have no topics to keep", "body", "filters")
        if wanted.labels and len(wanted.labels) != len(found.topics):
            raise InvalidError(
                f"there are {len(found.topics)} topics now, so give as many names", "body", "labels"
            )
        new = NewEvaluator(
            name=wanted.name,
            eval_type="deterministic",
            rule="topics",
            display_name="Topics",
            description="It labels each run with the topic of its question.",
            labels=wanted.labels or found.names_to_keep,
            filters={name: wanted.filters[name] for name in _LASTING_FILTERS if name in wanted.filters},
        )
        kept = self._evaluators.put_topics(workspace, new, b64encode(found.model).decode())
        self._evaluators.backfill(workspace, kept.id, {})
        return kept

    def label(self, workspace: str, evaluator: Evaluator, subjects: list[Subject]) -> dict[Subject, Result]:
        if not (subjects and (packed := self._entities.get(TOPIC_MODEL, workspace, evaluator.id))):
            return dict.fromkeys(subjects, Result(None, "no topics have been kept under this name"))
        model, names = _unpacked(packed), dict(enumerate(evaluator.labels))

        def labelled(text: str | None) -> Result:
            if not text:
                return Result(None, "the run has no recorded input")
            place = model.topic_of(text)
            return Result(None, "", label=OTHER if place is None else names.get(place, OTHER))

        return {subject: labelled(subject.run.user_input) for subject in subjects}


@lru_cache(maxsize=16)
def _unpacked(packed: str) -> TopicModel:
    return TopicModel.unpacked(b64decode(packed))
