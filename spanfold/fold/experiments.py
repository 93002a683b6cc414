"""Which experiment a run was in, and which arm."""

from spanfold.fold.tree import Node
from spanfold.mapping.facts import Facts
from spanfold.model.experiment import RunExperiment, experiment_of, in_arm


def find_experiment(by_depth: list[Node], logs: list[Facts], agent_name: str) -> RunExperiment | None:
    """The run's own agent's, or else that of an agent that took part."""
    own_first = sorted(by_depth, key=lambda node: node.agent not in (None, agent_name))
    # Labels on the resource repeat on every span, and reading a routing id takes several hashes.
    stated = dict.fromkeys(
        (labels.experiment_id, labels.experiment_arm, labels.routing_id)
        for facts in (*(node.facts for node in own_first), *logs)
        if (labels := facts.labels)
    )
    claims = []
    for stated_id, stated_arm, routing_id in stated:
        claims.append((stated_id, stated_arm))
        if routed := experiment_of(routing_id):
            claims.append((routed.id, routed.arm))
    chosen = next((experiment_id for experiment_id, _ in claims if experiment_id), None)
    if not chosen:
        return None
    return in_arm(chosen, next((arm for named, arm in claims if arm and named in (chosen, None)), None))
