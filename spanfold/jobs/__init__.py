"""One way to run background work: its schedule, its checkpoint, and who holds the duty."""
