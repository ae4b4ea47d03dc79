"""One module for each command, or for a few related commands.

A command's docstring is its `--help` text, and docs/commands.md is generated from it.
"""
