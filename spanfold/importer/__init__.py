"""Reads the files that users bring, and sends them to a server."""
