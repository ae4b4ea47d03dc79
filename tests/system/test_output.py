"""The queue behind stdout and stderr is bounded, and accounts for every line."""

import asyncio
import os
from contextlib import closing

import pytest

from raft_console.system.output import OutputWriter
from tests.support.piped_command import Pipe


@pytest.fixture
def pipe():
    with closing(Pipe()) as opened_pipe:
        yield opened_pipe


async def test_a_full_queue_drops_and_counts_whole_lines_and_then_recovers(pipe):
    pipe.fill_pipe()
    writer = OutputWriter(pipe.write_descriptor, max_queued_bytes=30)
    for number in range(10, 35):
        writer.enqueue_data(f"{number}\n".encode())
    assert writer.dropped_line_count == 15
    assert writer.unwritten_line_count == 25

    await pipe.wait_for_lines(10)
    await asyncio.wrap_future(writer.flush())
    writer.enqueue_data(b"queued\n")
    writer.write(b"direct\n")
    assert pipe.read_lines() == [*map(str, range(10, 20)), "queued", "direct"]
    assert writer.unwritten_line_count == 15


async def test_a_non_blocking_descriptor_loses_nothing(pipe):
    os.set_blocking(pipe.write_descriptor, False)
    writer = OutputWriter(pipe.write_descriptor)
    expected_lines = [str(number) * 20_000 for number in range(20)]
    for line in expected_lines:
        writer.enqueue_data(f"{line}\n".encode())
    assert await pipe.wait_for_lines(20) == expected_lines
