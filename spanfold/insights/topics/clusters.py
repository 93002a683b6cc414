"""Finds the groups among vectors: communities in the graph of nearest neighbours, and then their centres."""

from collections import defaultdict
from math import sqrt

import numpy as np
from numpy.typing import NDArray

from spanfold.insights.topics.vectors import Vectors, of_unit_length

_Graph = list[dict[int, float]]
Labels = NDArray[np.int64]

NO_TOPIC = -1
_NEIGHBOURS, _ROWS_AT_ONCE, _ROUNDS = 10, 500, 10
# The resolution is the root of the number of questions over this, so that more questions give finer topics.
_QUESTIONS_A_STEP = 100
_SAME_TOPIC, _LEAST_LIKENESS = 0.6, 0.1
_SET_PHRASE, _SAME_SUBJECT = 0.7, 0.2
_FEWEST_RUNS, _MAX_TOPICS = 3, 100


def centres_of(vectors: Vectors, counts: NDArray[np.int64]) -> Vectors:
    """`counts` says how many runs asked each question."""
    labels = _communities(_nearest(vectors, counts), max(sqrt(len(vectors) / _QUESTIONS_A_STEP), 1))
    weighed = vectors * np.sqrt(counts, dtype=np.float32)[:, None]
    sums = _merged(_sums(weighed, labels), np.bincount(labels, np.sqrt(counts)), np.bincount(labels, counts))
    for _ in range(2):
        labels = nearest_centres(vectors, of_unit_length(sums))
        sizes = np.bincount(labels + 1, counts, len(sums) + 1)[1:]
        largest = np.argsort(-sizes, kind="stable")[: min((sizes >= _FEWEST_RUNS).sum(), _MAX_TOPICS)]
        sums = _sums(weighed, labels, len(sums))[largest]
    return of_unit_length(sums)


def nearest_centres(vectors: Vectors, centres: Vectors) -> Labels:
    if not len(centres):
        return np.full(len(vectors), NO_TOPIC)
    likeness = vectors @ centres.T
    return np.where(likeness.max(axis=1) >= _LEAST_LIKENESS, likeness.argmax(axis=1), NO_TOPIC)


def _nearest(vectors: Vectors, counts: NDArray[np.int64]) -> _Graph:
    # The repeats of a question are its nearest neighbours.
    repeats = np.minimum(counts - 1, _NEIGHBOURS).tolist()
    graph: _Graph = [{node: 2 * times} if times else {} for node, times in enumerate(repeats)]
    count = min(_NEIGHBOURS + 1, len(vectors))
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        likeness = vectors[start : start + _ROWS_AT_ONCE] @ vectors.T
        nearest = np.argpartition(-likeness, count - 1, axis=1)[:, :count]
        weights = np.take_along_axis(likeness, nearest, axis=1)
        for node, (others, own) in enumerate(zip(nearest.tolist(), weights.tolist(), strict=True), start):
            for other, weight in zip(others, own, strict=True):
                if other != node and weight >= 2 * _LEAST_LIKENESS:
                    graph[node][other] = graph[other][node] = graph[node].get(other, 0) + weight**2
    return graph


def _communities(graph: _Graph, resolution: float) -> Labels:
    """This is the Louvain method: nodes move to where modularity gains most, and communities become nodes."""
    labels = np.arange(len(graph))
    while True:
        _, moved = np.unique(_moved(graph, resolution), return_inverse=True)
        labels, homes = moved[labels], moved.tolist()
        if max(homes) + 1 == len(graph):
            return labels
        coarser: _Graph = [defaultdict(float) for _ in range(max(homes) + 1)]
        for node, edges in enumerate(graph):
            for other, weight in edges.items():
                coarser[homes[node]][homes[other]] += weight
        graph = coarser


def _moved(graph: _Graph, resolution: float) -> list[int]:
    degrees = [sum(edges.values()) for edges in graph]
    homes, totals, price = [*range(len(graph))], degrees.copy(), resolution / (sum(degrees) or 1)
    for _ in range(_ROUNDS):
        before = homes.copy()
        for node, edges in enumerate(graph):
            totals[homes[node]] -= degrees[node]
            links = {homes[node]: 0.0}
            for other, weight in edges.items():
                if other != node:
                    links[homes[other]] = links.get(homes[other], 0) + weight
            gains = {home: weight - price * degrees[node] * totals[home] for home, weight in links.items()}
            homes[node] = max(gains, key=gains.__getitem__)
            totals[homes[node]] += degrees[node]
        if homes == before:
            break
    return homes


def _sums(vectors: Vectors, labels: Labels, count: int | None = None) -> Vectors:
    members = labels == np.arange(labels.max() + 1 if count is None else count)[:, None]
    sums: Vectors = members.astype(np.float32) @ vectors
    return sums


def _merged(sums: Vectors, weights: NDArray[np.number], sizes: NDArray[np.number]) -> Vectors:
    """Joins communities that are alike on average.

    Where each is one set phrase, as from a menu or a form, little more than its subject can be shared.
    """
    largest = np.argsort(-sizes, kind="stable")[: 4 * _MAX_TOPICS]
    sums, centres = sums[largest], of_unit_length(sums[largest])
    is_set = (np.linalg.norm(sums, axis=1) >= _SET_PHRASE * weights[largest]) & (
        sizes[largest] >= _FEWEST_RUNS
    )
    margins = centres @ centres.T - np.where(np.outer(is_set, is_set), _SAME_SUBJECT, _SAME_TOPIC)
    np.fill_diagonal(margins, -np.inf)
    parts = np.ones(len(sums))
    while margins.max() > 0:
        first, second = np.unravel_index(margins.argmax(), margins.shape)
        margins[first] = margins[:, first] = np.average(margins[[first, second]], 0, parts[[first, second]])
        margins[second] = margins[:, second] = -np.inf
        sums[first] += sums[second]
        parts[first], parts[second] = parts[first] + parts[second], 0
    left: Vectors = sums[parts > 0]
    return left
