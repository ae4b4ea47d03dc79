"""What the command line has printed to each shell, so that an ack covers only what its user saw."""

import os
import sys

from raft_console.errors import RefusedError
from raft_console.journal.database import Journal
from raft_console.journal.keys import DISPLAY_RECORDS_PREFIX, DisplayRecord, ShellDisplayRecords

_MAX_OTHER_SHELL_COUNT = 50


class DisplayRecordStore:
    """Each shell's last `DisplayRecord` of `subject`, which is `BATCH_SUBJECT` or a conversation's target."""

    def __init__(self, journal: Journal, subject: str) -> None:
        self._journal = journal
        self._journal_key = DISPLAY_RECORDS_PREFIX + subject
        # The shell whose record this one used, because it had none. The next save deletes that record.
        self._adopted_shell_id = ""

    async def save_record(self, record: DisplayRecord, *, after_clearing: bool = False) -> None:
        """Store what this shell was shown. `after_clearing` means that it is the output of an ack or done."""
        shell_id = _get_shell_id()
        async with self._journal.edit_value(self._journal_key, ShellDisplayRecords) as shells:
            if after_clearing:
                shells.is_contested = False
            elif (
                shells.is_pending
                and shells.last_shell_id != shell_id
                and shells.records_by_shell.get(shells.last_shell_id) != record
            ):
                shells.is_contested = True
            shells.is_pending = bool(record.mail) and not after_clearing
            shells.last_shell_id = shell_id
            other_records = [
                (other_id, other_record)
                for other_id, other_record in shells.records_by_shell.items()
                if other_id not in (shell_id, self._adopted_shell_id)
            ]
            shells.records_by_shell = dict(other_records[-_MAX_OTHER_SHELL_COUNT:]) | {shell_id: record}

    async def get_clearable_record(self, advice: str) -> DisplayRecord:
        """Return what this shell may clear, or raise with `advice`, which names the command to print it."""
        async with self._journal.edit_value(self._journal_key, ShellDisplayRecords) as shells:
            if own_record := shells.records_by_shell.get(_get_shell_id()):
                return own_record
            last_record = shells.records_by_shell.get(shells.last_shell_id)
            if last_record and not shells.is_contested:
                self._adopted_shell_id = shells.last_shell_id
                return last_record
            # Reset, so that a script which was refused once can print the mail again and continue.
            shells.last_shell_id = ""
            shells.is_pending = False
            shells.is_contested = False
        detail = ", and other shells were shown different mail" if shells.records_by_shell else ""
        raise RefusedError(f"This shell has not been shown any mail to clear{detail}.", advice)


def _get_shell_id() -> str:
    if sys.platform == "win32":
        return str(os.getppid())
    return str(os.getsid(0))
