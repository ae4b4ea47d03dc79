"""Polls many agents, with read-only requests."""
