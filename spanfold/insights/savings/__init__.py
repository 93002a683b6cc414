"""Money that could be saved. A saving claims ranges of a call's tokens, which no other can then claim."""
