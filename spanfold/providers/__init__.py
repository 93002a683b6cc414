"""Clients for the model providers' APIs, and the Playground that uses them."""
