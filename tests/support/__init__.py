"""What the tests share: a real server process, the recordings, and builders of OTLP requests."""
