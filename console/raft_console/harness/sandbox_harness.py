"""Starting and cleaning up a sandbox, its scratch directory and an agent's process."""

import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from raft_console.sandbox.server import Sandbox
lazy from raft_console.system.process.supervised import SupervisedProcess, open_supervised_process


@dataclass(frozen=True)
class SandboxHarness:
    """A sandbox that is serving, and a temporary directory for the files of whatever runs against it."""

    sandbox: Sandbox
    scratch_directory: Path

    def open_agent_process(
        self,
        command: Sequence[str],
        *,
        max_output_lines: int,
        relay_url: str = "",
        extra_environment: Mapping[str, str] = frozendict(),
    ) -> AbstractAsyncContextManager[SupervisedProcess]:
        """Yield a process for `command`, not yet started, whose only credential is the sandbox's.

        It calls `relay_url` if that is given, and otherwise the sandbox itself. At the end of the block its
        process tree is killed and `scratch_directory` is deleted, so a harness runs one command.
        """
        environment = self.sandbox.build_child_environment(os.environ, self.scratch_directory, relay_url)
        environment.update(extra_environment)
        return open_supervised_process(
            command, environment, self.scratch_directory, max_lines=max_output_lines
        )


@asynccontextmanager
async def open_harness(sandbox: Sandbox, *, directory_prefix: str) -> AsyncIterator[SandboxHarness]:
    """Serve `sandbox` during the block. The name of the scratch directory starts with `directory_prefix`."""
    with tempfile.TemporaryDirectory(prefix=directory_prefix, ignore_cleanup_errors=True) as directory:
        async with sandbox.serve():
            yield SandboxHarness(sandbox, Path(directory))
