# Collector -> Spanfold -> ClickHouse. Not yet started on a real host: see docs/clickhouse.md.
#   SPANFOLD_API_KEY=… CLICKHOUSE_PASSWORD=… docker compose up
services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    environment:
      CLICKHOUSE_USER: spanfold
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?choose a password of letters and digits}
    volumes: [clickhouse:/var/lib/clickhouse]
    ulimits: {nofile: 262144}
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
    restart: unless-stopped

  spanfold:
    build: .
    environment:
      SPANFOLD_API_KEY: ${SPANFOLD_API_KEY:?choose the first key}
      SPANFOLD_CLICKHOUSE_URL: http://spanfold:${CLICKHOUSE_PASSWORD}@clickhouse:8123/spanfold
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on:
      clickhouse: {condition: service_healthy}
    stop_grace_period: 1m
    restart: unless-stopped

  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    # A new volume belongs to root, and the image has no shell with which to hand it over.
    user: "0"
    cap_drop: [ALL]
    environment:
      SPANFOLD_API_KEY: ${SPANFOLD_API_KEY}
      SPANFOLD_URL: http://spanfold:4318
      COLLECTOR_HOST: 0.0.0.0
      COLLECTOR_QUEUE_DIR: /queue
    volumes:
      - ./otelcol-config.yaml:/etc/otelcol-contrib/config.yaml:ro
      - queue:/queue
    ports: ["127.0.0.1:14317:14317", "127.0.0.1:14318:14318"]
    restart: unless-stopped

volumes:
  clickhouse:
  queue:
