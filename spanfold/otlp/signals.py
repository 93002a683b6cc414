"""What differs between traces, logs and metrics on the wire."""

from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from spanfold.otlp.rejections import Rejections, in_words


@dataclass(frozen=True)
class Signal:
    name: str
    grpc_service: str
    request_type: type[Message]
    record_type: type[Message]
    response_type: Any
    rejected_field: str

    @property
    def json_keys(self) -> tuple[str, str]:
        """The two spellings of a request's one field."""
        field: Any = self.request_type.DESCRIPTOR.fields_by_number[1]
        return field.json_name, field.name

    def response(self, rejections: Rejections) -> Message:
        """With nothing rejected, `partial_success` stays unset, as the specification requires."""
        rejected = rejections.total()
        partial = {self.rejected_field: rejected, "error_message": in_words(rejections)} if rejected else None
        response: Message = self.response_type(partial_success=partial)
        return response


TRACES = Signal(
    "traces",
    "opentelemetry.proto.collector.trace.v1.TraceService",
    trace_service_pb2.ExportTraceServiceRequest,
    Span,
    trace_service_pb2.ExportTraceServiceResponse,
    "rejected_spans",
)
LOGS = Signal(
    "logs",
    "opentelemetry.proto.collector.logs.v1.LogsService",
    logs_service_pb2.ExportLogsServiceRequest,
    LogRecord,
    logs_service_pb2.ExportLogsServiceResponse,
    "rejected_log_records",
)
METRICS = Signal(
    "metrics",
    "opentelemetry.proto.collector.metrics.v1.MetricsService",
    metrics_service_pb2.ExportMetricsServiceRequest,
    Metric,
    metrics_service_pb2.ExportMetricsServiceResponse,
    "rejected_data_points",
)
SIGNALS = (TRACES, LOGS, METRICS)
