"""No value in another platform's export ends an import."""

import gzip
import json
from io import BufferedReader, BytesIO

import pytest

from spanfold.importer.formats import read_items
from spanfold.importer.items import Otlp, Row
from spanfold.importer.platforms import Platforms
from tests.test_import_langfuse import OBSERVATIONS, SCORES, TRACE, WHOLE
from tests.test_import_phoenix import FILES
from tests.test_import_tracers import JAEGER, ZIPKIN

ODD = [None, "", "x", True, -1, 1.5, 10**400, float("nan"), [], [None, {}], [10**400], {}, {"a": [[1]]}]
ODD += ["{'a': {1, 2}, 3: b'x', 'c': 1j, 'd': ...}", "[{'a'", "0001-01-01T00:00:00+23:00", "9" * 5000]


def last_of(name):
    data = (FILES / name).read_bytes()
    text = gzip.decompress(data) if name.endswith(".gz") else data
    return json.loads(text.splitlines()[-1]) if ".jsonl" in name else json.loads(text)["data"][-1]


ROWS = {
    "trace": WHOLE | {"metadata": {}, "latency": 1, "helpful": [1]},
    "download": {"trace": TRACE, "observations": OBSERVATIONS},
    "observation": OBSERVATIONS[1] | {"metadata": {}, "usage": {}, "completionStartTime": None},
    "score": SCORES[2] | {"metadata": {}, "subject": None},
    "dataframe": last_of("spans.jsonl.gz"),
    "REST span": last_of("rest.json.gz"),
    "OTLP span": last_of("otlpv1.json.gz"),
    "annotation": last_of("span_annotations.json"),
    "Jaeger trace": JAEGER,
    "Zipkin span": ZIPKIN[2] | {"kind": "CLIENT", "shared": True, "remoteEndpoint": {}},
}


@pytest.mark.parametrize("kind", ROWS)
def test_the_row_after_an_odd_one_is_converted(kind):
    for key in ROWS[kind]:
        for value in ODD:
            text = f"{json.dumps(ROWS[kind] | {key: value})}\n{json.dumps(OBSERVATIONS[2])}"
            platforms = Platforms(None)
            items = read_items(BufferedReader(BytesIO(text.encode())), None)
            results = [each for item in items if isinstance(item, Row) for each in platforms.add(item)]
            results += platforms.finish()
            assert [type(each) for each in results if each.place == "line 2"] == [Otlp]
