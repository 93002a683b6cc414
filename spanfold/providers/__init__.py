"""Clients for the model providers' APIs, and the Playground. Judges use them too."""
