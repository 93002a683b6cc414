"""The `entities` table: all that is not a run, such as keys, prompts and manifests."""
