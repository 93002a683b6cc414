"""LangWatch, which is read by its attributes' names. It puts the provider before the model's name."""

from spanfold.mapping.reading import Dialect, Layer, Reading
from spanfold.mapping.scalars import as_label
from spanfold.mapping.source import Source
from spanfold.mapping.unknown import read_unknown


def read(source: Source, reading: Reading) -> None:
    read_unknown(source, reading)
    if "/" in (model := as_label(reading.request_model) or ""):
        reading.provider, _, reading.request_model = model.partition("/")


DIALECT = Dialect(Layer.LIBRARY, read, markers=("langwatch.span.type",))
