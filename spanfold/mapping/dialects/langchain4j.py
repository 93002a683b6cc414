"""LangChain4j under Quarkus. An AI service is an agent, and only its span's name says so."""

import re

from spanfold.mapping.facts import Kind
from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

_SERVICE = re.compile(r"langchain4j\.aiservices\.(.+)\.\w+")


def read(source: Source, reading: Reading) -> None:
    if service := _SERVICE.fullmatch(source.name[:300]):
        reading.kind, reading.agent_name = Kind.AGENT, service[1]


DIALECT = Dialect(Layer.FRAMEWORK, read, names=("langchain4j.aiservices.",))
