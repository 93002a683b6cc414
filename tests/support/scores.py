"""Waiting for evaluators."""

from tests.support.server import eventually


def scores_of(server, run_id):
    return {score["name"]: score for score in server.run(run_id)["eval_scores"]}


def scored(server, run_id, *names):
    """The run's scores, once it has all of these."""

    def has_them():
        found = scores_of(server, run_id)
        assert set(names) <= found.keys()
        return found

    return eventually(has_them, 60)


def becomes(read, expected, seconds=60):
    def holds():
        assert read() == expected

    eventually(holds, seconds)
