"""The versions of each agent's configuration, and how runs stand against them."""
