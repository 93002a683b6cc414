"""A digest of each recording's facts, with the mapping's revision.

`python -m tests.support.ledger` brings it up to date.
"""

import json
import sys
from pathlib import Path

from msgspec.structs import replace
from xxhash import xxh3_64

from spanfold.ingest.batch import read_batch
from spanfold.mapping.facts import REVISION, decode_facts, encode_facts
from tests.support.folding import KNOWN
from tests.support.recordings import EVERY_CASE, SIGNALS

FILE = Path(__file__).parents[1] / "recordings" / "ledger.json"


def digest_of(case):
    digest = xxh3_64()
    for request in case.requests:
        for record in read_batch(SIGNALS[request.signal], request.protobuf, KNOWN).records:
            facts = decode_facts(record.facts)
            # Prices come with a library's releases, and not with the mapping.
            unpriced = {"rates": None, "surcharge": None, "has_unpriced_part": False, "doubts": ()}
            facts.call = facts.call and replace(facts.call, **unpriced)
            digest.update(encode_facts(facts))
    return digest.hexdigest()


def today():
    return {"revision": REVISION, "cases": {case.name: digest_of(case) for case in EVERY_CASE}}


if __name__ == "__main__":
    old, new = json.loads(FILE.read_text()), today()
    changed = [name for name, digest in new["cases"].items() if old["cases"].get(name, digest) != digest]
    if changed and new["revision"] <= old["revision"]:
        sys.exit(
            f"The facts of {', '.join(changed)} have changed: raise REVISION, so that stored runs follow."
        )
    FILE.write_text(json.dumps(new, indent=0) + "\n")
