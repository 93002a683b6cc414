"""Sends stored records on, as OTLP."""
