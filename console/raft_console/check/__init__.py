"""`check`: runs an agent through fault scenarios, and evaluates it by the sandbox's request log."""
