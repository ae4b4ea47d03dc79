"""An environment that cannot lead to the developer's own agent, keyring, files or network."""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support.guard import sitecustomize

COMMAND = str(Path(sys.executable).with_name("raft-console"))
_REMOVED_PREFIXES = ("RAFT_", "SLOCK_", "XDG_", "DBUS_", "NO_COLOR", "TEXTUAL", "VISUAL", "EDITOR", "PAGER")


def build_environment(directory):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_REMOVED_PREFIXES) and not name.lower().endswith("_proxy")
    }
    return inherited | {
        "HOME": str(directory / "user"),
        "RAFT_CONSOLE_HOME": str(directory / "console"),
        "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        "PYTHONPATH": str(Path(sitecustomize.__file__).parent),
    }


@contextmanager
def isolate_process():
    """Isolate this process's environment, for a script that runs the console outside pytest."""
    with (
        tempfile.TemporaryDirectory() as scratch_directory,
        mock.patch.dict(os.environ, build_environment(Path(scratch_directory)), clear=True),
    ):
        yield
