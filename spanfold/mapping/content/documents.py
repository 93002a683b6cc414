"""Retrieved documents in one shape: `id`, `content`, `score` and `metadata`."""

from typing import Any

from spanfold.mapping.content.json_values import decode_json
from spanfold.mapping.content.messages import tool_output
from spanfold.mapping.content.reprs import decode_repr
from spanfold.mapping.scalars import as_dict, as_label, as_list, as_number, dig, first_of

_TEXT_KEYS = ("content", "page_content", "pageContent", "text")
_WRAPPERS = ("document", "node", "kwargs")


def read_documents(value: Any) -> Any:
    """Anything that is not a list of documents comes back as it is."""
    found = decode_json(value)
    if isinstance(found, dict):
        found = first_of(found, "documents", "output", "outputs", "results", "nodes")
    documents = [_document(item) for item in as_list(found)]
    return documents if documents and all(documents) else value


def _document(item: Any) -> dict[str, Any] | None:
    outer = as_dict(decode_repr(decode_json(item)))
    fields = outer | next(filter(None, (as_dict(outer.get(key)) for key in _WRAPPERS)), {})
    text = tool_output(first_of(fields, *_TEXT_KEYS))
    if not isinstance(text, str):
        return None
    metadata = decode_json(first_of(fields, "metadata", "meta"))
    return {
        "id": as_label(first_of(fields, "id", "id_")),
        "content": text,
        "score": as_number(fields.get("score", dig(metadata, "score"))),
        "metadata": metadata or None,
    }
