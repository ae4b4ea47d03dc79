"""Observing the processes that a command starts."""

import psutil


def read_lines(path):
    """Return the complete lines of a file that may not exist yet."""
    return path.read_text().split("\n")[:-1] if path.exists() else []


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
