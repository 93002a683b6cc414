"""Takes out of a record what must never be stored or forwarded."""
