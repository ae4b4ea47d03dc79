"""The tap beside mitmdump, both recording, in front of a server that answers at once."""

import asyncio
import statistics
import time

from tests.bench.measurement import create_scratch_environment, get_peer_command, print_measurement
from tests.support import load

ROUNDS = 5


def measure_delay(port):
    return statistics.median(asyncio.run(load.measure_pulls(port, 1, 400)))


def measure_rate(port):
    started_at = time.perf_counter()
    return len(asyncio.run(load.measure_pulls(port, 16, 150))) / (time.perf_counter() - started_at)


def measure_round(server_port, tap_port, mitmdump_port):
    """Return the delay that each relay adds, and then each relay's rate."""
    tap_delay = measure_delay(tap_port)
    direct_delay = measure_delay(server_port)
    mitmdump_delay = measure_delay(mitmdump_port)
    tap_rate = measure_rate(tap_port)
    mitmdump_rate = measure_rate(mitmdump_port)
    return tap_delay - direct_delay, mitmdump_delay - direct_delay, tap_rate, mitmdump_rate


def measure_tap():
    with (
        create_scratch_environment() as (directory, environment),
        load.start_listener(load.build_server_command, environment) as (_, server_port),
    ):

        def build_mitmdump_command(port):
            options = [
                "--mode",
                f"reverse:http://127.0.0.1:{server_port}",
                "--listen-host",
                "127.0.0.1",
                "-p",
                port,
            ]
            return [get_peer_command("mitmproxy", "mitmdump"), "-q", *options, "-w", directory / "flows"]

        with (
            load.start_listener(load.build_tap_command(server_port), environment) as (tap, tap_port),
            load.start_listener(build_mitmdump_command, environment) as (_, mitmdump_port),
        ):
            # The relays alternate, so that they share any noise.
            rounds = [measure_round(server_port, tap_port, mitmdump_port) for _ in range(ROUNDS)]
    assert "could not be recorded" not in tap.stderr_text, tap.stderr_text
    our_delay, their_delay, our_rate, their_rate = map(statistics.median, zip(*rounds, strict=True))
    ratio = our_delay / their_delay
    figure = f"{our_delay * 1000:.2f} ms; mitmdump {their_delay * 1000:.2f} ms; {ratio:.2f}x"
    print_measurement("Delay that the tap adds, median", figure, "at most 0.5x", ratio <= 0.5)
    ratio = our_rate / their_rate
    figure = f"{our_rate:,.0f}; mitmdump {their_rate:,.0f}; {ratio:.1f}x"
    print_measurement("Requests a second through the tap, 16 connections", figure, "at least 3x", ratio >= 3)
