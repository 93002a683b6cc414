"""Filling a server with every recorded run, and comparing two servers."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.posted import FOLDER, recorded
from tests.support.recordings import CASES


def send_at_once(server, requests):
    """Requests that arrive together share an insert, which is much quicker."""
    with ThreadPoolExecutor(16) as senders:
        list(senders.map(lambda request: server.send(*request), requests))


def send_everything(server):
    send_at_once(server, [request for case in CASES for request in case.requests])
    server.api("/traces/batch", [recorded(file.stem) for file in sorted(FOLDER.glob("trace_*.json"))])
    judged = recorded("trace_decorator")["id"]
    server.api(f"/traces/{judged}/eval-scores", recorded("eval_push"))
    server.api(f"/traces/{judged}/decision")
    server.api(f"/traces/{judged}/annotations", recorded("annotation"))
    server.settle()


def everything_in(server, only_runs=False):
    """Each run's detail and annotations, without the time of its arrival."""
    server.settle()
    found = {}
    for trace_id, row in server.rows(include_non_runs=not only_runs).items():
        run = server.run(trace_id)
        assert row.items() <= run.items()
        for summary in (run, *run["children"]):
            del summary["created_at"]
        # Only runs with scores are given annotations.
        found[trace_id] = run | (server.run(f"{trace_id}/annotations") if run["eval_scores"] else {})
    return found


def assert_same_runs(found, expected):
    assert found.keys() == expected.keys()
    differences = [
        f"{trace_id} {each}"
        for trace_id in expected
        for each in _differences(found[trace_id], expected[trace_id], "")
    ]
    one_of_each = {text.split()[1]: text for text in differences}
    assert not differences, f"{len(differences)} differences:\n" + "\n".join(one_of_each.values())


def _differences(found, expected, path):
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        return [each for key in found for each in _differences(found[key], expected[key], f"{path}.{key}")]
    if isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        return [
            each for pair in zip(found, expected, strict=True) for each in _differences(*pair, f"{path}[]")
        ]
    return [] if found == expected else [f"{path}: {str(found)[:80]} is not {str(expected)[:80]}"]
