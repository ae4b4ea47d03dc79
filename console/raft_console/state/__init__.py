"""The immutable state of one agent, and the store that holds its latest value. No I/O."""
