"""Which skills a run was offered, was given, and loaded."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from spanfold.mapping.facts import Facts, SkillLoad, SkillRef
from spanfold.model.skill import RunSkill
from spanfold.model.trace import RunSummary


class _Loads(NamedTuple):
    loaded: list[str]
    served: list[SkillRef]
    """The skills whose text is known to have come back."""
    attempted: bool


def add_skills(summary: RunSummary, records: list[Facts]) -> None:
    """`records` are those that say something of skills, in the order in which they happened."""
    told = [record.skills for record in records if record.skills]
    offered, delivered, loaded = (
        _union(getattr(each, step) for each in told) for step in ("offered", "delivered", "loaded")
    )
    active = [ref for each in told for ref in each.active or ()]
    refs = active + [ref for each in told for ref in each.versions]
    is_posted = any(record.posted and record.posted.part == "run" for record in records)
    # The SDK sends [] for a step that it did not watch, so its lists count only once one of them has a skill.
    lists_stand = not is_posted or bool(offered or delivered or loaded or summary.routing_id)
    loads = _loads(records)
    pasted = [ref for each in told for ref in each.pasted]
    in_full = {ref.name for ref in pasted}
    named = [name for each in told for name in each.named if name not in in_full]
    refs += loads.served + pasted
    if named or pasted or loads.served:
        if offered is None or not lists_stand:
            offered = _union([named, loads.loaded])
        if delivered is None or not lists_stand:
            delivered = _union([[ref.name for ref in pasted + loads.served]])
    # The SDK knows how its own loader's calls ended.
    if loads.attempted and not (is_posted and lists_stand and loaded is not None):
        loaded = _union([loaded, loads.loaded])
    versions = _versions(refs)
    has_active = loaded is not None or any(each.active is not None for each in told)
    summary.skills_offered_in_prompt, summary.skills_delivered = offered, delivered
    summary.skills_loaded_by_agent = loaded
    names = _union([[ref.name for ref in active], loaded]) if has_active else None
    summary.active_skills = None if names is None else [_skill(name, versions) for name in names]
    summary.skills_delivered_versions = (
        None if delivered is None else [_skill(name, versions) for name in delivered]
    )


def _loads(records: list[Facts]) -> _Loads:
    events = [
        (load, record.error is not None)
        for record in records
        if record.skills
        for load in record.skills.loads
    ]
    asked = {load.call_id: load.name for load, _ in events if load.stage == "asked" and load.call_id}
    # Each attempt's outcomes, by skill and call id. Many emitters put no id on a tool's span.
    outcomes: dict[str, dict[str | None, list[SkillLoad]]] = defaultdict(lambda: defaultdict(list))
    failed: set[tuple[str, str | None]] = set()
    for load, span_failed in events:
        if name := load.name or asked.get(load.call_id or ""):
            attempt = load.call_id if load.call_id in asked else None
            outcomes[name][attempt] += [] if load.stage == "asked" else [load]
            if load.refused or (span_failed and load.stage == "ran"):
                failed.add((name, attempt))
    loaded, served = [], []
    for name, attempts in outcomes.items():
        good = {attempt: ends for attempt, ends in attempts.items() if (name, attempt) not in failed}
        # An outcome with no id is that of an attempt with one, and says no more than that attempt does.
        ends = [
            end
            for attempt, each in good.items()
            if attempt or not _all_failed(attempts, good)
            for end in each
        ]
        if ends:
            found = [ref for end in ends for ref in end.bodies if ref.name == name]
            served.append(found[0] if found else SkillRef(name))
        if ends or len(good) == len(attempts):
            loaded.append(name)
    return _Loads(loaded, served, bool(outcomes))


def _all_failed(attempts: Iterable[str | None], good: Iterable[str | None]) -> bool:
    return any(attempts) and not any(good)


def _union(lists: Iterable[Iterable[str] | None]) -> list[str] | None:
    reported = [each for each in lists if each is not None]
    return list(dict.fromkeys(name for each in reported for name in each)) if reported else None


def _versions(refs: list[SkillRef]) -> dict[str, SkillRef]:
    """For each skill, the first version that is named, with its id from wherever that is given."""
    versions: dict[str, SkillRef] = {}
    for ref in refs:
        known = versions.get(ref.name)
        if (
            not known
            or not (known.content_hash or known.version_id or known.version_number)
            or (not known.version_id and ref.content_hash == known.content_hash)
        ):
            versions[ref.name] = ref
    return versions


def _skill(name: str, versions: dict[str, SkillRef]) -> RunSkill:
    ref = versions.get(name) or SkillRef(name)
    return RunSkill(name, name, ref.content_hash, ref.version_id, ref.version_number)
