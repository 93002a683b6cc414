# Agents -> Collector -> Spanfold. It needs a distribution that has file_storage, such as otelcol-contrib:
#   SPANFOLD_API_KEY=… otelcol-contrib --config otelcol-config.yaml

receivers:
  otlp:
    protocols:
      # Spanfold has 4317 and 4318 on this machine. Both sizes are its own limit, 64 MiB.
      grpc:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_GRPC_PORT:-14317}
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:COLLECTOR_HOST:-127.0.0.1}:${env:COLLECTOR_HTTP_PORT:-14318}
        max_request_body_size: 67108864

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024
    spike_limit_mib: 256

exporters:
  otlp_http/spanfold:
    endpoint: ${env:SPANFOLD_URL:-http://127.0.0.1:4318}
    headers:
      authorization: Bearer ${env:SPANFOLD_API_KEY}
    timeout: 60s
    retry_on_failure:
      initial_interval: 1s
      max_interval: 30s
      # By default the Collector drops a batch after five minutes.
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      # When 4 GiB are waiting, senders are told to retry.
      sizer: bytes
      queue_size: 4294967296
      # Batches are made after the queue. A batch processor before it would lose what it held in a crash.
      batch:
        flush_timeout: 200ms
        sizer: bytes
        min_size: 1048576
        # The Collector drops a span that is larger than this.
        max_size: 62914560

extensions:
  file_storage:
    directory: ${env:COLLECTOR_QUEUE_DIR:-otelcol-queue}
    create_directory: true
    fsync: true
    compaction:
      on_rebound: true
      directory: ${env:COLLECTOR_QUEUE_DIR:-otelcol-queue}

service:
  extensions: [file_storage]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:COLLECTOR_HOST:-127.0.0.1}
                port: ${env:COLLECTOR_METRICS_PORT:-8888}
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/spanfold]
    # Several instrumentations send their messages as log records.
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/spanfold]
    # Coding agents send metrics beside their spans. Spanfold keeps none, and says so under Sources.
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/spanfold]
