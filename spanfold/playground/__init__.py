"""Asks a model provider for one answer."""
