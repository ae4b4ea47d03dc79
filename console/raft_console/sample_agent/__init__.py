"""The sample always-on agent: inbox, timers, memory, permissions and outbox. Start reading at runtime.py."""
