"""What a model call cost: who sold it, at which rates, and in which units."""
