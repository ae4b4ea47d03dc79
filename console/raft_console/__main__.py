"""Entry point of `python -m raft_console`."""

from raft_console.cli.main import main

main()
