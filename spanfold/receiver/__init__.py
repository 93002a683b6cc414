"""OTLP over HTTP and gRPC. Transports only check the key, read the body and reply."""
