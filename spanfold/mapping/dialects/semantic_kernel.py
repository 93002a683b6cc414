"""Semantic Kernel, which numbers the log records that hold a call's messages."""

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.source import Source

_INDEX = "CHAT_MESSAGE_INDEX"


def read(source: Source, reading: Reading) -> None:
    reading.message_index = source.attributes.get(_INDEX)


DIALECT = Dialect(Layer.FRAMEWORK, read, markers=(_INDEX,))
