"""One file for each family of emitters: rules in TOML where those are enough, and else a module."""
