"""The limits that docs/otlp.md states."""

from spanfold.config.intervals import INTERVALS

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REQUEST_RECORDS = 200_000
MAX_RUN_RECORDS = 200_000
MAX_POSTED_RUNS = 50_000
MAX_WAITING_BYTES = 96 * 2**20
MAX_UPLOAD_SECONDS = 60

REQUEST_TOO_LARGE = "the request is over the limit of 64 MiB, after decompression; send smaller batches"
UPLOAD_TOO_SLOW = f"the upload stalled for {INTERVALS.upload_stall:g} s or took over {MAX_UPLOAD_SECONDS} s"
