"""The tap's memory and its record stay flat over many calls and a large upload."""

import argparse
import asyncio
import socket

import psutil

from raft_console.limits import MIB
from tests.bench.measurement import create_scratch_environment
from tests.support import load

STEPS = 10
CONNECTIONS = 16
UPLOAD_BYTES = 100_000_000
# The capacity of the recorder's queue.
MAX_GROWTH_BYTES = 16 * MIB


def measure_upload(port, get_memory_bytes):
    with socket.create_connection(("127.0.0.1", port)) as agent:
        agent.sendall(
            b"POST /internal/agent-api/upload" + load.HEAD + b"Content-Length: %d\r\n\r\n" % UPLOAD_BYTES
        )
        sizes = []
        for _ in range(100):
            agent.sendall(bytes(UPLOAD_BYTES // 100))
            sizes.append(get_memory_bytes())
        assert agent.recv(100).startswith(b"HTTP/1.1 200")
    return max(sizes)


def run_soak(call_count):
    with (
        create_scratch_environment() as (directory, environment),
        load.start_listener(load.build_server_command, environment) as (_, server_port),
        load.start_listener(load.build_tap_command(server_port), environment) as (tap, port),
    ):

        def get_memory_bytes():
            return psutil.Process(tap.pid).memory_info().rss

        sizes = []
        for _ in range(STEPS):
            asyncio.run(load.measure_pulls(port, CONNECTIONS, call_count // STEPS // CONNECTIONS))
            sizes.append(get_memory_bytes())
        sizes.append(measure_upload(port, get_memory_bytes))
        record_bytes = sum(path.stat().st_size for path in directory.rglob("*.jsonl*"))
    print("MiB after each tenth, then at most during the upload:", *(size // MIB for size in sizes))
    print(f"The record holds {record_bytes // MIB} MiB.", tap.stderr_text)
    assert max(sizes) - sizes[0] < MAX_GROWTH_BYTES
    assert record_bytes < 16 * MIB
    assert "could not be recorded" not in tap.stderr_text


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--calls", type=int, default=1_000_000)
    run_soak(parser.parse_args().calls)
