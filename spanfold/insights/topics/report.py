"""The topics of a sample, each with its figures."""

from collections import Counter, defaultdict
from math import fsum
from statistics import fmean, median
from typing import Literal, NamedTuple

from more_itertools import map_reduce

from spanfold.insights.topics.model import TopicModel
from spanfold.insights.topics.naming import names_for, terms_in
from spanfold.model.insights import Topic
from spanfold.runs.explain import noise
from spanfold.storage.runs.sampling import AskedRun

_TREND_PARTS, _QUESTION_CHARS, _MAX_SCORES = 12, 200, 20
# A name outlasts the runs that it came from once it is kept, so it then has no word that is one person's own.
_FEWEST_PEOPLE = 3


class Found(NamedTuple):
    topics: list[Topic]
    model: bytes
    """It is packed, and its centres are in the order of `topics`."""
    names_to_keep: list[str]


class _Member(NamedTuple):
    run: AskedRun
    text: str
    terms: set[str]
    likeness: float


def topics_in(sampled: list[AskedRun], _: object = None) -> Found:
    runs = [run for run in sampled if run.question]
    model, questions = TopicModel.found_in([run.question for run in runs], [run.agent_name for run in runs])
    by_place: dict[int, list[_Member]] = defaultdict(list)
    people: dict[str, set[str]] = defaultdict(set)
    for run, question, (place, likeness) in zip(runs, questions, model.sort(questions), strict=True):
        if place is not None:
            by_place[place].append(member := _Member(run, question.text, terms_in(question.words), likeness))
            for term in member.terms:
                people[term].add(run.person)
    order = sorted(by_place, key=lambda place: (-len(by_place[place]), place))
    model.centres, groups = model.centres[order], [by_place[place] for place in order]
    terms = [[member.terms for member in members] for members in groups]
    times = _Times([run.started_us for run in sampled], len(groups))
    return Found(
        [_topic(name, members, times) for name, members in zip(names_for(terms, bool), groups, strict=True)],
        model.packed(),
        [*names_for(terms, lambda term: len(people[term]) >= _FEWEST_PEOPLE)],
    )


class _Times:
    def __init__(self, starts: list[int], topic_count: int) -> None:
        self.count, self._topic_count = len(starts), topic_count
        self._first, self._last, self._middle = (edge(starts or [0]) for edge in (min, max, median))
        self._later = sum(start > self._middle for start in starts)

    def trend(self, starts: list[int]) -> list[int]:
        parts = Counter(
            (start - self._first) * _TREND_PARTS // (self._last - self._first + 1) for start in starts
        )
        return [parts[part] for part in range(_TREND_PARTS)]

    def change(self, starts: list[int]) -> Literal["rising", "falling"] | None:
        if not self._later:
            return None
        later = sum(start > self._middle for start in starts)
        score = noise.of_shares((len(starts) - later, later), (self.count - self._later, self._later))
        return ("rising" if score > 0 else "falling") if noise.stands_out(score, self._topic_count) else None


def _topic(name: str, members: list[_Member], times: _Times) -> Topic:
    runs = [member.run for member in members]
    starts, scores = [run.started_us for run in runs], [score for run in runs for score in run.scores]
    typical = max(members, key=lambda member: round(member.likeness, 4)).text
    return Topic(
        name=name,
        typical_question=" ".join(typical.split())[:_QUESTION_CHARS],
        run_count=len(runs),
        share=round(len(runs) / times.count, 6),
        cost_usd=round(fsum(run.cost_usd for run in runs), 12),
        error_rate=round(fmean(run.status == "error" for run in runs), 6),
        failure_rate=round(fmean(run.status != "success" for run in runs), 6),
        pass_rates=_means([(name, passed) for name, _, passed in scores]),
        mean_scores=_means([(name, value) for name, value, _ in scores]),
        trend=times.trend(starts),
        change=times.change(starts),
        trace_ids=[run.id for run in runs],
    )


def _means(named: list[tuple[str, float | None]]) -> dict[str, float]:
    by_name = map_reduce(
        (pair for pair in named if pair[1] is not None), lambda pair: pair[0], lambda pair: pair[1] or 0
    )
    return {
        name: round(sum(values) / len(values), 6) for name, values in sorted(by_name.items())[:_MAX_SCORES]
    }
