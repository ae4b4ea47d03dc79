"""The operator's terminal for Raft external agents."""
