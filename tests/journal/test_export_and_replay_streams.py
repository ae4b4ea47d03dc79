"""Export and replay through pipes, and exports that a signal interrupts."""

import asyncio
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from raft_console.cli.commands.replay import build_replay_setup
from tests.support.dashboard_driver import run_dashboard
from tests.support.isolation import COMMAND
from tests.support.journal_files import get_journal_path, insert_rows
from tests.support.polling import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals and /dev/fd")

EXPORT_PATH = Path(__file__).parents[1] / "released" / "acec435" / "export.jsonl"
ROW_COUNT = 50_000


@pytest.fixture
async def large_journal(sandbox, paths, open_session):
    await open_session()
    insert_rows(get_journal_path(paths, sandbox), "exchanges", "reads", ROW_COUNT, at=time.time())


async def test_an_interrupted_export_leaves_no_file(large_journal, tmp_path):
    output_directory = tmp_path / "output"
    process = await asyncio.create_subprocess_exec(COMMAND, "export", output_directory / "day.jsonl")
    await wait_until(lambda: any(path.stat().st_size for path in output_directory.glob("*/day.jsonl")))
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 130
    assert list(output_directory.iterdir()) == []


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
async def test_a_signal_ends_an_export_whose_output_is_not_read(large_journal, signal_name):
    process = await asyncio.create_subprocess_exec(COMMAND, "export", stdout=asyncio.subprocess.PIPE)
    try:
        await process.stdout.readline()
        process.send_signal(signal.Signals[signal_name])
        await wait_until(lambda: process.returncode is not None)
    finally:
        output, _ = await process.communicate()
    assert process.returncode == 130
    assert output.count(b"\n") < ROW_COUNT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_an_export_plays_from_a_pipe_as_it_arrives(paths, encoding):
    header, records = EXPORT_PATH.read_text().split("\n", 1)
    header_data = f"{header}\n".encode(encoding)
    all_data = f"{header}\n{records}".encode(encoding)
    read_descriptor, write_descriptor = os.pipe()
    with os.fdopen(read_descriptor), os.fdopen(write_descriptor, "wb") as writer:
        writer.write(header_data)
        writer.flush()
        setup = build_replay_setup(paths, Path(f"/dev/fd/{read_descriptor}"), 1024)
        async with run_dashboard(setup, ready_text="REPLAY 1024") as driver:
            await asyncio.to_thread(writer.write, all_data.removeprefix(header_data))
            await asyncio.to_thread(writer.close)
            await driver.wait_for_text("ended", "is staging green?", "build 88 failed")
            assert "broken" not in driver.screen
