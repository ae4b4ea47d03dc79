"""The Presence pane: the agent's dot as teammates see it, and a simulator of the rules behind it."""
