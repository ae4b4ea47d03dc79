"""Receiving, forwarding and testing push notices. Nothing here calls Raft."""
