"""The operations that change an agent: take over, pull, acknowledge, send, report and register."""
