"""A folded run with its steps, and their content read again from the stored OTLP records."""
