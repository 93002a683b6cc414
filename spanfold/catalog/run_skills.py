"""Names the skill versions that runs had.

That is done on reading, because the SDK's first run can arrive before its start-up sync does.
"""

from collections.abc import Iterator, Sequence

from spanfold.catalog.stored import SKILL_VERSION, VERSION_NAMES
from spanfold.model.skill import RunSkill
from spanfold.model.trace import RunSummary
from spanfold.storage.entities.editing import Entities
from spanfold.storage.entities.table import Place


class RunSkills:
    def __init__(self, entities: Entities) -> None:
        self._entities = entities

    def name_versions(self, workspace: str, runs: Sequence[RunSummary]) -> None:
        listed = [
            (run, had)
            for run in runs
            for had in (*(run.active_skills or ()), *(run.skills_delivered_versions or ()))
            if had.skill_version_id or had.skill_hash
        ]
        found = self._entities.get_many(VERSION_NAMES, workspace, {_place(had) for _, had in listed})
        for run, had in listed:
            if same := found.get(_place(had)):
                version = next(
                    (each for each in reversed(same) if each.created_at <= run.started_at), same[0]
                )
                had.skill_hash = had.skill_hash or version.content_hash
                had.skill_version_id, had.version_number = version.version_id, version.version_number

    def delivered_bodies(self, workspace: str, run: RunSummary) -> Iterator[tuple[str, str]]:
        """With each skill's name. The run's versions have been named."""
        delivered = [had for had in run.skills_delivered_versions or () if had.skill_version_id]
        places = [(had.name, str(had.version_number)) for had in delivered]
        found = self._entities.get_many(SKILL_VERSION, workspace, places)
        for had, place in zip(delivered, places, strict=True):
            if (version := found.get(place)) and version.version_id == had.skill_version_id:
                yield had.name, version.body


def _place(had: RunSkill) -> Place:
    return had.name, had.skill_version_id or "sha256:" + (had.skill_hash or "").removeprefix("sha256:")
