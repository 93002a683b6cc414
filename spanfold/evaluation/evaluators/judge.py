"""A workspace's judge: its model, its key, and asking it within the budget."""

import asyncio
from functools import partial

from spanfold.access.credentials import checked_secret
from spanfold.access.seal import Seal
from spanfold.config.intervals import INTERVALS
from spanfold.errors import ConflictError, InvalidError, NotFoundError, TooLargeError
from spanfold.evaluation.datasets.datasets import Datasets
from spanfold.evaluation.evaluators.backoff import Backoff
from spanfold.evaluation.evaluators.budget import Budget
from spanfold.evaluation.evaluators.rubric import question_for, read_grade
from spanfold.evaluation.evaluators.shapes import Evaluator, JudgeReport, JudgeSettings, NewJudge, Result
from spanfold.evaluation.evaluators.subject import Subject
from spanfold.ingest.remap import rates_now
from spanfold.ingest.workers import Workers
from spanfold.model.marks import ROW_MARK
from spanfold.model.message import Message
from spanfold.model.provider import PROVIDERS, Provider
from spanfold.providers.ask import BrokenOffError, NotTakenError, UnansweredError, ask
from spanfold.providers.shapes import ModelChoice, Prompt
from spanfold.storage.engine.removal import Removal
from spanfold.storage.entities.editing import Edit, Entities
from spanfold.storage.entities.table import Entity

_SETTINGS = Entity("judge", JudgeSettings)
# By the provider, sealed.
_SECRET = Entity("judge key", str)
# A message's framing takes a few tokens, and its text at most one for each byte.
_FRAMING_TOKENS = 50
_AT_ONCE = 8
NOT_SET_UP = (
    "no judge is set up: an admin gives its model and key under Evaluators, or with `spanfold judge set`"
)
_TOO_DEAR = Result(None, "judging this run could cost more than a whole day's budget")
OUT_OF_BUDGET = "today's budget has no room for another call"


class Judge:
    def __init__(
        self, entities: Entities, seal: Seal, urls: dict[Provider, str], workers: Workers, datasets: Datasets
    ) -> None:
        self._entities = entities
        self._seal = seal
        self._urls = urls
        self._workers = workers
        self._datasets = datasets
        self.budget = Budget(entities)
        self._backoffs: dict[str, tuple[int, Backoff]] = {}

    def problem(self, workspace: str) -> str | None:
        """What keeps all the workspace's judges from scoring, as far as this server knows."""
        return self._backoff(workspace).reason if self._entities.get(_SETTINGS, workspace) else NOT_SET_UP

    def report(self, workspace: str) -> JudgeReport:
        days = list(self.budget.by_day(workspace).items())[-30:]
        return JudgeReport(
            self._entities.get(_SETTINGS, workspace),
            round(sum(self.budget.today(workspace).values()), 12),
            {day: round(sum(spent.values()), 12) for day, spent in days},
        )

    def set_up(self, workspace: str, new: NewJudge) -> JudgeReport:
        old = self._entities.get(_SETTINGS, workspace)
        kept = old.model_dump(include={"daily_budget_usd", "max_tokens"}) if old else {}
        settings = JudgeSettings(**kept | new.model_dump(exclude={"api_key"}, exclude_unset=True))
        secret = (
            checked_secret(new.api_key.get_secret_value().strip(), "api_key")
            if new.api_key
            else self._secret(workspace, new.provider)
        )
        if not secret:
            raise InvalidError(f"give a key for {PROVIDERS[new.provider]}", "body", "api_key")
        self._prices(settings)

        def store(edit: Edit) -> None:
            _remove(edit)
            edit.put(_SETTINGS, "", settings)
            edit.put(_SECRET, new.provider, self._seal.close(f"judge {workspace}", secret))

        self._entities.edit(workspace, store)
        return self.report(workspace)

    def remove(self, workspace: str) -> None:
        self._entities.edit(workspace, _remove)

    def purge(self, removal: Removal) -> None:
        self._entities.purge(_SECRET, removal)

    async def grade(
        self, workspace: str, evaluator: Evaluator, subjects: list[Subject], context: str | None = None
    ) -> dict[Subject, Result]:
        """A run is left out if it has to wait, for the budget or for the provider.

        Raises ConflictError if all of them have to.
        """
        backoff = self._backoff(workspace)
        backoff.refuse_while_waiting()
        settings, secret, prices = await asyncio.to_thread(self._ready, workspace)
        questions = await asyncio.to_thread(
            lambda: [self._question(evaluator, each, context) for each in subjects]
        )
        limits = evaluator.daily_budget_usd, settings.daily_budget_usd
        whole_budget = min(limit for limit in limits if limit is not None)

        def most_for(question: list[Message] | Result) -> float:
            return (
                0
                if isinstance(question, Result)
                else _cost(prices, _most_tokens(question), settings.max_tokens)
            )

        # Such a run would wait for ever, and all the others behind it.
        questions = [
            _TOO_DEAR
            if isinstance(each, list) and most_for(each[:1]) < whole_budget < most_for(each)
            else each
            for each in questions
        ]
        most = [*map(most_for, questions)]
        booking = await asyncio.to_thread(self.budget.book, workspace, evaluator.id, most, *limits)
        if subjects and not booking.amounts:
            raise ConflictError(OUT_OF_BUDGET)
        choice = ModelChoice(provider=settings.provider, model=settings.model, max_tokens=settings.max_tokens)
        places = asyncio.Semaphore(_AT_ONCE)

        failures: list[NotTakenError | BrokenOffError] = []

        async def grade_one(
            subject: Subject, question: list[Message] | Result, booked: float
        ) -> tuple[Result | None, float]:
            if isinstance(question, Result):
                return question, 0
            try:
                async with places:
                    answer = await ask(
                        self._urls[settings.provider],
                        secret,
                        Prompt(choice, question, []),
                        INTERVALS.judge_call,
                    )
            except InvalidError as error:
                # A provider may charge for a call that we gave up on.
                cost = booked if isinstance(error, UnansweredError) else 0
                if isinstance(error, NotTakenError) or (
                    isinstance(error, BrokenOffError) and not backoff.gives_up_on((evaluator.id, subject.key))
                ):
                    failures.append(error)
                    return None, cost
                return Result(None, str(error)), cost
            is_told = answer.input_tokens is not None
            cost = _cost(prices, answer.input_tokens or 0, answer.output_tokens or 0) if is_told else booked
            return read_grade(evaluator, answer.message.content or ""), cost

        graded = await asyncio.gather(*map(grade_one, subjects, questions, booking.amounts))
        await asyncio.to_thread(
            self.budget.settle, workspace, evaluator.id, booking, sum(cost for _, cost in graded)
        )
        if any(isinstance(each, list) for each in questions[: len(graded)]):
            backoff.note(failures)
        results = {subject: result for subject, (result, _) in zip(subjects, graded, strict=False) if result}
        if failures and not results:
            raise ConflictError(backoff.reason)
        return results

    def _backoff(self, workspace: str) -> Backoff:
        """New settings or a new key are tried at once."""
        revision = self._entities.revision(workspace, _SETTINGS, _SECRET)
        if self._backoffs.get(workspace, (None,))[0] != revision:
            self._backoffs[workspace] = revision, Backoff()
        return self._backoffs[workspace][1]

    def _question(
        self, evaluator: Evaluator, subject: Subject, context: str | None
    ) -> list[Message] | Result:
        try:
            return question_for(evaluator, subject, self._expected, context)
        except (NotFoundError, TooLargeError) as error:
            return Result(None, str(error))

    def _expected(self, subject: Subject) -> str | None:
        row_id = subject.run.metadata.get(ROW_MARK, "")
        rows = self._datasets.some_rows(subject.key.workspace, row_id.partition(".")[0], [row_id])
        return next((row.expected_output for row in rows), None)

    def _ready(self, workspace: str) -> tuple[JudgeSettings, str, tuple[float, float]]:
        if not (settings := self._entities.get(_SETTINGS, workspace)):
            raise ConflictError(NOT_SET_UP)
        if not (secret := self._secret(workspace, settings.provider)):
            raise ConflictError(
                "the server's first key has changed, so the judge's key must be entered again"
            )
        return settings, secret, self._prices(settings)

    def _secret(self, workspace: str, provider: Provider) -> str | None:
        return self._seal.open(f"judge {workspace}", self._entities.get(_SECRET, workspace, provider) or "")

    def _prices(self, settings: JudgeSettings) -> tuple[float, float]:
        if settings.input_price is not None and settings.output_price is not None:
            return settings.input_price, settings.output_price
        if not (rates := self._workers.run(partial(rates_now, settings.provider, settings.model))):
            raise InvalidError(
                "no price is known for this model, so no budget could be kept: give both of its prices",
                "body",
                "input_price",
            )
        return rates.input / 10**6, rates.output / 10**6


def _remove(edit: Edit) -> None:
    edit.delete(_SETTINGS, "")
    for provider in PROVIDERS:
        edit.delete(_SECRET, provider)


def _most_tokens(messages: list[Message]) -> int:
    return sum(
        len((message.content or "").encode(errors="replace")) + _FRAMING_TOKENS for message in messages
    )


def _cost(prices: tuple[float, float], input_tokens: int, output_tokens: int) -> float:
    return (prices[0] * input_tokens + prices[1] * output_tokens) / 10**6
