"""Evaluates an AgentState: its checks and its verdict. Pure functions, with no I/O."""
