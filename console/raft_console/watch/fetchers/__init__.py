"""Sends read-only requests to Raft and returns typed results. No scheduling and no merging."""
