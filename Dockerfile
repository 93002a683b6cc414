# Not yet built or run: see docs/clickhouse.md.
FROM python:3.13-slim AS build
COPY pyproject.toml README.md /source/
COPY spanfold /source/spanfold
RUN python -m venv /opt/spanfold && /opt/spanfold/bin/pip install --no-cache-dir /source

FROM python:3.13-slim
COPY --from=build /opt/spanfold /opt/spanfold
RUN useradd --uid 10001 spanfold && install -d -o spanfold -m 700 /data
USER 10001
ENV PATH=/opt/spanfold/bin:$PATH SPANFOLD_HOST=0.0.0.0 SPANFOLD_DATA_DIR=/data
VOLUME /data
EXPOSE 4317 4318
HEALTHCHECK --interval=5s CMD ["python", "-c", "import socket; socket.create_connection(('127.0.0.1', 4318))"]
ENTRYPOINT ["spanfold"]
CMD ["serve"]
