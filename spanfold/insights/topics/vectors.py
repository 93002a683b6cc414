"""Questions as vectors of their words and letter sequences. Those are hashed, so a vector holds no word."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh32_intdigest

Vectors = NDArray[np.float32]
Features = list[NDArray[np.int64]]
"""Each question's buckets, with repeats."""

BUCKETS, DIMENSIONS = 2**16, 1024
_SIZES = (3, 4, 5)
_MAX_LETTERS, _REPEATS_OF_A_CHARACTER = 30, 8


def features_of(questions: Sequence[Sequence[str]]) -> Features:
    return [
        np.fromiter(
            chain(
                *map(_of_a_word, words), (_bucket(f"{first} {second}") for first, second in pairwise(words))
            ),
            np.int64,
        )
        for words in questions
    ]


def weights_of(features: Features, times: NDArray[np.int64]) -> Vectors:
    """A rare bucket weighs more, but one that a single run has cannot join it to any other."""
    buckets = [np.unique(each) for each in features]
    counts = np.bincount(every := np.concatenate(buckets), minlength=BUCKETS)
    weights: Vectors = (np.log((1 + len(features)) / (1 + counts)) + 1).astype(np.float32)
    weights[np.bincount(every, np.repeat(times, [*map(len, buckets)]), BUCKETS) < 2] = 0
    return weights


def vectors_of(features: Features, weights: Vectors) -> Vectors:
    """Buckets share the dimensions, each with a sign of its own so that their clashes cancel out."""
    vectors = np.zeros((len(features), DIMENSIONS), np.float32)
    for vector, own in zip(vectors, features, strict=True):
        buckets, counts = np.unique(own, return_counts=True)
        signs = 1 - 2 * (buckets // DIMENSIONS & 1)
        vector[:] = np.bincount(
            buckets % DIMENSIONS, (1 + np.log(counts)) * weights[buckets] * signs, DIMENSIONS
        )
    return of_unit_length(vectors)


def of_unit_length(vectors: Vectors) -> Vectors:
    scaled: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
    return scaled


@lru_cache(maxsize=50_000)
def _of_a_word(word: str) -> tuple[int, ...]:
    if len(word) == 1 and "\u3400" <= word <= "\u9fff":
        # A Chinese character says as much as half of a spelled word, which has many buckets.
        return (_bucket(word),) * _REPEATS_OF_A_CHARACTER
    padded = f" {word[:_MAX_LETTERS]} "
    pieces = {padded[start : start + size] for size in _SIZES for start in range(len(padded) - size + 1)}
    return tuple(map(_bucket, pieces | {padded}))


def _bucket(text: str) -> int:
    return xxh32_intdigest(text.encode(errors="replace")) % BUCKETS
