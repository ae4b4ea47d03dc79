"""Raft's rules and wire formats. Nothing here does I/O or reads a clock: the time is an argument."""
