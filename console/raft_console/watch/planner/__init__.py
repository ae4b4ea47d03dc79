"""Decides which requests are due, from an immutable schedule and the time. No I/O."""
