"""Speed, size and memory, measured against a real server on loopback. Run `python -m benchmarks`."""
