"""A relay between an agent and Raft, which records every call and originates none."""
