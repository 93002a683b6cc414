"""The OTLP wire formats, with no knowledge of GenAI."""
