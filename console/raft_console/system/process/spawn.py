"""Starting a user's program, as every policy does."""

import asyncio
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from raft_console.errors import build_spawn_error
from raft_console.system.open_files import get_limit_restorer


async def spawn_process(
    command: Sequence[str], environment: Mapping[str, str], **popen_options: Any
) -> asyncio.subprocess.Process:
    """Start `command` with the open file limit that this process inherited, or raise `RefusedError`."""
    program, *arguments = command
    # Windows finds npm.cmd and similar scripts only through `which`.
    executable = shutil.which(program) or program
    try:
        return await asyncio.create_subprocess_exec(
            executable, *arguments, env=environment, preexec_fn=get_limit_restorer(), **popen_options
        )
    except OSError as error:
        raise build_spawn_error(program, error) from None
