"""Topics that were found in some questions, and that any other question can be sorted into."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import numpy as np

from spanfold.insights.topics.clusters import NO_TOPIC, centres_of, nearest_centres
from spanfold.insights.topics.template import Question, Template, template_of, without
from spanfold.insights.topics.vectors import BUCKETS, DIMENSIONS, Vectors, features_of, vectors_of, weights_of


@dataclass
class TopicModel:
    """It holds hashes and weights, and no word."""

    template: Template
    weights: Vectors
    centres: Vectors

    @classmethod
    def found_in(cls, texts: Sequence[str], agents: Sequence[str]) -> tuple[Self, list[Question]]:
        template = template_of(texts, agents)
        questions = [without(template, text) for text in texts]
        if not (asked := Counter(tuple(each.words) for each in questions if each.words)):
            return cls(
                template, np.zeros(BUCKETS, np.float32), np.zeros((0, DIMENSIONS), np.float32)
            ), questions
        features, times = features_of([*asked]), np.fromiter(asked.values(), np.int64)
        weights = weights_of(features, times)
        return cls(template, weights, centres_of(vectors_of(features, weights), times)), questions

    def sort(self, questions: Sequence[Question]) -> list[tuple[int | None, float]]:
        """Gives each question's topic, and how like that topic's centre it is."""
        vectors = vectors_of(features_of([each.words for each in questions]), self.weights)
        places = nearest_centres(vectors, self.centres).tolist()
        return [
            (None, 0) if place == NO_TOPIC else (place, float(vector @ self.centres[place]))
            for place, vector in zip(places, vectors, strict=True)
        ]

    def topic_of(self, text: str) -> int | None:
        return self.sort([without(self.template, text)])[0][0]

    def packed(self) -> bytes:
        template = np.array([*self.template.items()], np.uint32)
        weights, centres = (each.astype(np.float16) for each in (self.weights, self.centres))
        np.savez_compressed(file := BytesIO(), template=template, weights=weights, centres=centres)
        return file.getvalue()

    @classmethod
    def unpacked(cls, data: bytes) -> Self:
        with np.load(BytesIO(data)) as arrays:
            weights, centres = (arrays[name].astype(np.float32) for name in ("weights", "centres"))
            return cls(dict(arrays["template"].tolist()), weights, centres)
