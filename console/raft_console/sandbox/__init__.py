"""A local Raft server, including the behaviour that can lose mail. It connects only to loopback."""
