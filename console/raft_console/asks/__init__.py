"""Which messages need a reply, and whether each one got it. No I/O."""
