"""What the benchmarks share: a scratch environment, the peers, and how a figure is printed."""

import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import isolation


def get_peer_command(name, command=None):
    return str(Path(".venv/peers", name, "bin", command or name).absolute())


@contextmanager
def create_scratch_environment():
    with tempfile.TemporaryDirectory(prefix="raft-bench-") as directory:
        Path(directory, "user").mkdir()
        yield Path(directory), isolation.build_environment(Path(directory))


def compute_p95(values):
    return statistics.quantiles(values, n=20, method="inclusive")[-1]


def time_command(command, environment, **options):
    started_at = time.monotonic()
    process = subprocess.run(list(map(str, command)), env=environment, capture_output=True, **options)
    assert process.returncode in (0, 1), process.stderr
    assert b"Traceback" not in process.stderr, process.stderr
    return time.monotonic() - started_at


def measure_key_sequence(terminal, keys, expected_text):
    """Return the seconds from each key until `expected_text` is drawn, with a pause between the keys."""
    latencies = []
    for key in keys:
        latencies.append(terminal.measure_key_latency(key, expected_text))
        terminal.read_output(0.1)
    return latencies


def format_milliseconds(seconds):
    return f"{seconds * 1000:,.0f} ms"


def print_measurement(label, figure, goal="", is_met=None):
    outcome = {True: "met", False: "MISSED", None: ""}[is_met]
    print(f"| {label} | {figure} | {goal} | {outcome} |", flush=True)


def print_ratio(label, our_seconds, peer_name, peer_seconds, max_ratio):
    ratio = our_seconds / peer_seconds
    print_measurement(
        label,
        f"{format_milliseconds(our_seconds)}; {peer_name} {format_milliseconds(peer_seconds)}; {ratio:.2f}x",
        f"at most {max_ratio}x",
        ratio <= max_ratio,
    )
