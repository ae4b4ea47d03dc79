"""Merges fetched results into immutable state, and builds snapshots from it. No I/O."""
