"""A running sandbox with a scratch directory, on which an agent's command can run."""
