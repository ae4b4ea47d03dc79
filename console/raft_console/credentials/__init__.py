"""Finding, validating and storing an agent's token."""
