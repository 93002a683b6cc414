"""Requests that are small on the wire, and cost far more if they are held in memory as they are."""

import json

from tests.support.otlp import Trace, pairs, traces


def field(number, body):
    """One of protobuf's length-delimited fields."""
    size, head = len(body), bytearray([number << 3 | 2])
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + body


def request(*spans, resource=b"", scope=b""):
    records = b"".join(field(2, each) for each in spans)
    return field(1, field(1, resource) + field(2, field(1, scope) + records))


def attribute(name, value):
    return field(1, name.encode()) + field(2, value)


def chat(**attributes):
    return Trace().chat(1, attributes=attributes).SerializeToString()


def shapes(chance, size):
    """By name, each body and whether it is JSON. Most have about `size` bytes of one small thing."""
    many, noise = size // 2, chance.randbytes(2**19).hex()
    spans = [Trace().chat(1) for _ in range(size // 8000)]
    labels = {f"metadata.key{n}": noise[n * 1000 :][:1000] for n in range(500)}
    labels |= dict.fromkeys(("service.name", "user.id", "session.id", "service.version"), noise[:2000])
    one = {"traceId": "1" * 32, "spanId": "1" * 16}

    def as_json(text):
        return ('{"resourceSpans":[{"scopeSpans":[{"spans":[' + text + "]}]}]}").encode(), True

    def repeated(text):
        return ",".join([text] * (size // (len(text) + 1)))

    return {
        "a large resource": lambda: (traces(*spans, resource={"blob": noise}), False),
        "a large scope": lambda: (traces(*spans, scope=noise), False),
        "a resource with many labels": lambda: (traces(*spans, resource=labels), False),
        "a resource with many skills": lambda: (
            traces(*spans, resource={"decimal.skills.offered": [noise[n : n + 130] for n in range(10_000)]}),
            False,
        ),
        "a resource with many attributes": lambda: (request(chat(), resource=field(1, b"") * many), False),
        "a resource under many scopes": lambda: (
            field(
                1,
                field(1, field(1, pairs({"blob": noise})[0].SerializeToString()))
                + field(2, field(2, chat())) * 2000,
            ),
            False,
        ),
        "events": lambda: (request(chat() + field(11, b"") * many), False),
        "links": lambda: (request(chat() + field(13, b"") * many), False),
        "attributes": lambda: (request(chat() + field(9, b"") * many), False),
        "an event's attributes": lambda: (request(chat() + field(11, field(3, b"") * many)), False),
        "an array": lambda: (
            request(chat() + field(9, attribute("a", field(5, field(1, b"") * many)))),
            False,
        ),
        "an array of arrays": lambda: (
            request(chat() + field(9, attribute("a", field(5, field(1, field(5, b"")) * (many // 2))))),
            False,
        ),
        "spans with many events": lambda: (
            request(*(chat() + field(11, b"") * 4000 for _ in range(many // 4000))),
            False,
        ),
        "empty spans": lambda: (field(1, field(2, field(2, b"") * many)), False),
        "empty scopes": lambda: (field(1, field(2, b"") * many), False),
        "empty resources": lambda: (field(1, b"") * many, False),
        "JSON in a string": lambda: (
            request(chat(**{"gen_ai.input.messages": f"[{repeated('{}')}]"})),
            False,
        ),
        "events in JSON": lambda: as_json(json.dumps(one)[:-1] + f',"events":[{repeated("{}")}]}}'),
        "spans in JSON": lambda: as_json(repeated("{}")),
    }
