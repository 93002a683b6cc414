"""What `/metrics` shows. No label holds anything that a sender chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.accepted = Counter(
            "spanfold_records_accepted", "Spans and log records on disk.", ["signal"], registry=registry
        )
        self.rejected = Counter(
            "spanfold_records_rejected",
            "Spans, log records and data points turned down through partial success.",
            ["signal"],
            registry=registry,
        )
        self.failed = Counter(
            "spanfold_records_refused",
            "Spans and log records that were read but could not be stored, and that the sender may retry.",
            ["signal"],
            registry=registry,
        )
        self.refused = Counter(
            "spanfold_requests_refused", "OTLP requests refused whole.", ["reason"], registry=registry
        )
        self.faults = Counter(
            "spanfold_record_faults",
            "Records on which Spanfold's own code failed: kept but not mapped, or rejected.",
            ["outcome"],
            registry=registry,
        )
        self.waiting_bytes = Gauge(
            "spanfold_waiting_bytes", "Bytes of requests that are not yet answered.", registry=registry
        )
        self.insert_seconds = Histogram(
            "spanfold_insert_seconds", "Time to put one batch on disk.", buckets=_SECONDS, registry=registry
        )
        self.fold_lag = Gauge(
            "spanfold_fold_lag_seconds",
            "Age of the oldest stored record that the list does not show yet.",
            registry=registry,
        )
        self.fold_failures = Counter(
            "spanfold_fold_failures", "Folds that failed and will be tried again.", registry=registry
        )
        self.forwarded = Counter(
            "spanfold_forwarded_records",
            "Records that a destination took.",
            ["destination"],
            registry=registry,
        )
        self.forward_dropped = Counter(
            "spanfold_forward_dropped_records",
            "Records that a destination refused for good.",
            ["destination"],
            registry=registry,
        )
        self.forward_retries = Counter(
            "spanfold_forward_retries",
            "Requests that failed and were sent again.",
            ["destination"],
            registry=registry,
        )
        self.forward_lag = Gauge(
            "spanfold_forward_lag_seconds",
            "Age of the oldest record that is still to be sent.",
            ["destination"],
            registry=registry,
        )
        self.purge_failures = Counter(
            "spanfold_purge_failures", "Purges that failed and will be tried again.", registry=registry
        )
        self.forward_held = Gauge(
            "spanfold_forward_held",
            "1 while a destination refuses the key or the path, and records wait for it.",
            ["destination"],
            registry=registry,
        )
        self.disk_full = Gauge(
            "spanfold_disk_full", "1 while records are refused for lack of room.", registry=registry
        )
        self.damaged_parts = Gauge(
            "spanfold_damaged_parts", "Parts of the store that were set aside as damaged.", registry=registry
        )
        self.remap_left = Gauge(
            "spanfold_remap_left",
            "After an upgrade, the share of records still to map again.",
            registry=registry,
        )
        for outcome in ("unmapped", "rejected"):
            self.faults.labels(outcome)
        for signal in ("traces", "logs", "metrics"):
            for counter in (self.accepted, self.rejected, self.failed):
                counter.labels(signal)
