"""Experiments, and the routing ids that join runs to their arms.

A routing id holds its experiment and its arm, or the skills that a trial leaves out. So a routing call stores
nothing, and any server can read a run's arm from the run alone.
"""

import re
import secrets
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, get_args

from spanfold.model.schema import documented

Arm = Literal["with", "held_out", "a", "b"]
ExperimentKind = Literal["skill_holdout", "prompt_split"]

ARMS: dict[ExperimentKind, tuple[Arm, Arm]] = {
    "skill_holdout": ("with", "held_out"),
    "prompt_split": ("a", "b"),
}
"""The control first."""
MAX_EXPERIMENT_ID_CHARS = 36

_ROUTING_ID = re.compile(r"rt_([0-9a-f]{8})([0-9a-f]{10})([0-9a-f]{6})")


@documented
@dataclass(slots=True)
class RunExperiment:
    id: str
    kind: ExperimentKind | None
    arm: Arm | None


def new_experiment_id() -> str:
    return f"exp_{secrets.token_hex(4)}"


def fitted_id(stated: str) -> str:
    """A long id ends in its hash, so that two which begin alike stay apart."""
    if len(stated) <= MAX_EXPERIMENT_ID_CHARS:
        return stated
    return f"{stated[: MAX_EXPERIMENT_ID_CHARS - 9]}~{sha256(stated.encode()).hexdigest()[:8]}"


def in_arm(experiment_id: str, arm: Arm | None) -> RunExperiment:
    return RunExperiment(experiment_id, next((kind for kind, arms in ARMS.items() if arm in arms), None), arm)


def new_routing_id(experiment: RunExperiment | None) -> str:
    head = (experiment.id.removeprefix("exp_") if experiment else secrets.token_hex(4)) + secrets.token_hex(5)
    routing_id = f"rt_{head}{_check(head, experiment.arm) if experiment else secrets.token_hex(3)}"
    # A few in ten million would read as another arm.
    return routing_id if experiment_of(routing_id) == experiment else new_routing_id(experiment)


def exclusion_mark(skill_name: str) -> str:
    """Added to a trial's routing id."""
    return "-" + sha256(skill_name.encode()).hexdigest()[:10]


def experiment_of(routing_id: str | None) -> RunExperiment | None:
    if parts := _ROUTING_ID.fullmatch(routing_id or ""):
        for arm in get_args(Arm):
            if parts[3] == _check(parts[1] + parts[2], arm):
                return in_arm(f"exp_{parts[1]}", arm)
    return None


def _check(head: str, arm: Arm | None) -> str:
    return sha256(f"{head} {arm}".encode()).hexdigest()[:6]
