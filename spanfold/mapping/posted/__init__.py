"""A posted run as OTLP spans, so that it is stored, folded and forwarded like any other."""
