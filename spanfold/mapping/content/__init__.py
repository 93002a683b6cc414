"""Message content in every provider's shape, brought to one."""
