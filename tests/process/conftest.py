import asyncio
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.polling import wait_until
from tests.support.processes import read_lines

collect_ignore_glob = ["test_*.py"] if sys.platform == "win32" else []


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    directory = tmp_path / "work"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def started_processes():
    """The test's processes. Any that still runs at the end is killed."""
    processes = []
    yield processes
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture
async def start_process(started_processes):
    """Starts a command as the leader of a new session."""
    processes = []

    async def start_process(*command, **options):
        process = await asyncio.create_subprocess_exec(*map(str, command), start_new_session=True, **options)
        processes.append(process)
        return process

    yield start_process
    for process in processes:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


@pytest.fixture
def wait_for_processes(started_processes):
    """Waits until a file lists `count` pids, one a line, and returns those processes."""

    async def wait_for_processes(path, count=1):
        await wait_until(lambda: len(read_lines(path)) >= count)
        processes = [psutil.Process(int(line)) for line in read_lines(path)[:count]]
        started_processes.extend(processes)
        return processes

    return wait_for_processes
