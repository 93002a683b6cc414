"""From a request's bytes to records on disk, and from those to listed runs."""
