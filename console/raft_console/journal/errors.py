"""The errors that the journal raises."""

from raft_console.errors import RefusedError


class JournalError(RefusedError):
    """The journal cannot be opened, read or written."""


class JournalLockedError(JournalError):
    """Another process holds a lock on the file. A later attempt may succeed."""


class JournalOutdatedError(JournalError):
    """The file needs `migrate_file` before it can be opened."""
