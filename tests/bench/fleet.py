"""Many agents on one sandbox, with at most 1,024 open files."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from raft_console.system.paths import AppPaths
from tests.bench.measurement import (
    create_scratch_environment,
    format_milliseconds,
    get_peer_command,
    print_measurement,
    print_ratio,
    time_command,
)
from tests.support import fleet_config
from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal

COMMAND_WITH_FILE_LIMIT = ["sh", "-c", 'ulimit -n 1024; exec "$@"', "sh", COMMAND]
# The loop is timed over this many of the agents, and scaled to all of them.
LOOP_SAMPLE_SIZE = 10


class ResourceUsage(NamedTuple):
    """What one run of a command cost."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float


@contextmanager
def start_fleet(agent_count, latency_ms):
    """Start a sandbox whose agents each have one new, unread ask."""
    with (
        create_scratch_environment() as (directory, environment),
        SandboxProcess(environment, latency_ms / 1000, agent_count) as sandbox,
    ):
        tokens = {agent["name"]: agent["credential"] for agent in sandbox.startup_info["agents"]}
        paths = AppPaths.under_directory(directory / "console")
        fleet_config.configure_agents(paths, sandbox.startup_info["url"], tokens)
        for name in tokens:
            sandbox.post_message(f"dm:@{name}", "Is staging green?")
        yield environment, sandbox, list(tokens.values())


def measure_doctor_all(environment):
    command = [*COMMAND_WITH_FILE_LIMIT, "doctor", "--all"]
    started_at = time.monotonic()
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - started_at
    assert status == 0, "Every agent should be healthy."
    return ResourceUsage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def time_doctor_loop(program, server_url, tokens):
    """Estimate the seconds that `doctor` takes when it is run once for each token."""
    seconds = 0
    with create_scratch_environment() as (_, environment):
        for token in tokens[:LOOP_SAMPLE_SIZE]:
            credential = {"RAFT_SERVER_URL": server_url, "RAFT_AGENT_CREDENTIAL": token}
            seconds += time_command([program, "doctor"], environment | credential)
    return seconds * len(tokens) / LOOP_SAMPLE_SIZE


def compare_with_loop(latency_ms):
    """Print `doctor --all` on 100 agents beside a loop over `doctor`, and return the former's usage."""
    program = Path(get_peer_command("released", "raft-console"))
    loop_name = "a loop over 0.1's doctor"
    if not program.exists():
        program = COMMAND
        loop_name = "a loop over today's doctor"
    with start_fleet(100, latency_ms) as (environment, sandbox, tokens):
        usage = measure_doctor_all(environment)
        loop_seconds = time_doctor_loop(program, sandbox.startup_info["url"], tokens)
    print_ratio(f"doctor --all, 100 agents, {latency_ms} ms", usage.seconds, loop_name, loop_seconds, 0.1)
    return usage


def measure_table():
    with (
        start_fleet(100, 100) as (environment, _, _),
        Terminal([*COMMAND_WITH_FILE_LIMIT, "fleet"], environment) as terminal,
    ):
        seconds = terminal.wait_for_text("100 ok") - terminal.started_at
        megabytes = terminal.usage.memory_info().rss / 2**20
        file_count = terminal.usage.num_fds()
    duration = format_milliseconds(seconds)
    print_measurement("The table complete, 100 agents, 100 ms", duration, "5 s", seconds <= 5)
    resources = f"{megabytes:.0f} MB; {file_count}"
    print_measurement("Its memory and open files", resources, "150 MB", megabytes < 150)


def measure_fleet():
    compare_with_loop(0)
    small = compare_with_loop(100)
    measure_table()
    with start_fleet(1000, 100) as (environment, _, _):
        large = measure_doctor_all(environment)
    figure = (
        f"{format_milliseconds(large.seconds)}, {format_milliseconds(large.cpu_seconds)} of CPU, "
        f"{large.peak_megabytes:.0f} MB; "
        f"100 took {format_milliseconds(small.cpu_seconds)}, {small.peak_megabytes:.0f} MB"
    )
    is_linear = large.cpu_seconds <= 10 * small.cpu_seconds
    print_measurement("doctor --all, 1,000 agents, 100 ms", figure, "at most 10x the CPU", is_linear)
