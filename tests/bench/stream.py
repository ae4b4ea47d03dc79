"""The live stream beside toolong, and the console under and after a flood."""

import json
import re
import select
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.bench import flood
from tests.bench.measurement import (
    compute_p95,
    create_scratch_environment,
    format_milliseconds,
    get_peer_command,
    measure_key_sequence,
    print_measurement,
    print_ratio,
)
from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.stub_server import TOKEN
from tests.support.terminal import Terminal

FLOOD_SECONDS = 4
# A rate is sustained if the screen is never further behind than this, at the 95th percentile.
MAX_LATENCY_SECONDS = 0.5


class FloodRun:
    """A feeder process, and the terminal of the program that shows its events."""

    def __init__(self, feeder, terminal):
        self.feeder = feeder
        self.terminal = terminal

    def start_flood(self, rate, count):
        self.terminal.chunks.clear()
        print(rate, count, file=self.feeder.stdin, flush=True)

    def wait_for_flood(self):
        """Wait until the last event is on screen. Returns the times of the requests made meanwhile."""
        while not select.select([self.feeder.stdout], [], [], 0)[0]:
            self.terminal.read_output(0.05)
            del self.terminal.chunks[:-20_000]
        flood_report = json.loads(self.feeder.stdout.readline())
        if flood_report["last"].encode() not in self.terminal.output:
            self.terminal.wait_for_text(flood_report["last"], timeout_seconds=120)
        return flood_report["requests"]

    def measure_event_latency(self, rate):
        """Return the p95 of the time from when an event was due until it, or a later one, is drawn."""
        self.start_flood(rate, rate * FLOOD_SECONDS)
        self.wait_for_flood()
        delays = []
        newest_due_time = None
        tail = b""
        for shown_at, data in self.terminal.chunks:
            due_times = [int(due) / 1e5 for due in re.findall(rb"#t(\d+)x", tail + data)]
            tail = data[-20:]
            if due_times and max(due_times) > (newest_due_time or 0):
                count = round((max(due_times) - newest_due_time) * rate) if newest_due_time else 1
                newest_due_time = max(due_times)
                delays += [shown_at - newest_due_time + offset / rate for offset in range(count)]
        return compute_p95(delays)


@contextmanager
def start_viewer(program, directory, environment):
    log = directory / "events.jsonl"
    log.write_text('{"first": "line"}\n')
    command = [sys.executable, flood.__file__, *([log] if program == "toolong" else [])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as feeder:
        environment |= {"RAFT_SERVER_URL": feeder.stdout.readline().strip(), "RAFT_AGENT_CREDENTIAL": TOKEN}
        if program == "toolong":
            command = [get_peer_command("toolong", "tl"), log]
            ready_text = "first"
        else:
            command = [COMMAND]
            ready_text = "stream live"
        try:
            with Terminal(command, environment) as terminal:
                terminal.wait_for_text(ready_text)
                terminal.read_output(1)
                yield FloodRun(feeder, terminal)
        finally:
            feeder.kill()


def measure_event_latency(program, rate):
    with create_scratch_environment() as scratch, start_viewer(program, *scratch) as run:
        return run.measure_event_latency(rate)


def can_sustain(program, rate):
    """A second attempt keeps one noisy run from ending the search."""
    return any(measure_event_latency(program, rate) < MAX_LATENCY_SECONDS for _ in range(2))


def find_max_rate(program):
    """Return the highest sustained rate, of a series that rises by 20% a step."""
    rate = 5_000
    max_rate = 0
    while rate < 500_000 and can_sustain(program, rate):
        max_rate = rate
        rate = int(rate * 1.2)
    assert max_rate, f"{program} cannot sustain {rate:,} a second."
    return max_rate


def measure_typing_latencies(terminal, count=40):
    """Each key is a different Chinese character, so that its echo cannot be mistaken."""
    delays = []
    for number in range(count):
        character = chr(0x4E00 + number)
        delays.append(terminal.measure_key_latency(character, character))
        terminal.read_output(0.06)
    return delays


def print_key_latency(label, delays):
    print_measurement(label, format_milliseconds(compute_p95(delays)), "50 ms", compute_p95(delays) <= 0.05)


def measure_latency():
    for rate in (100, 10_000):
        rounds = [
            (measure_event_latency("ours", rate), measure_event_latency("toolong", rate)) for _ in range(3)
        ]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        print_ratio(f"Hint to screen at {rate:,}/s, p95", ours, "toolong", theirs, 0.5)


def measure_rate():
    ours = find_max_rate("ours")
    theirs = find_max_rate("toolong")
    print_measurement(
        "Most hints a second",
        f"{ours:,}; toolong {theirs:,}; {ours / theirs:.1f}x",
        "at least 2x",
        ours >= 2 * theirs,
    )


def measure_keys():
    with create_scratch_environment() as scratch, start_viewer("ours", *scratch) as run:
        terminal = run.terminal
        terminal.measure_key_latency("5j\r", "leave the field")
        run.start_flood(10_000, 60_000)
        print_key_latency("Key to screen at 10,000 hints/s, p95", measure_typing_latencies(terminal))
        request_times = run.wait_for_flood()
        peak_request_count = max(
            sum(start <= at < start + 1 for at in request_times) for start in request_times
        )
        print_measurement(
            "Requests in the flood's busiest second", peak_request_count, "4", peak_request_count <= 4
        )
        terminal.measure_key_latency("\r" + "+" * 199 + "\r", "event 200 of 200", "leave the field")
        terminal.read_output(0.5)
        print_key_latency("Key to screen, form with 200 events, p95", measure_typing_latencies(terminal))
        terminal.measure_key_latency("\rJ", "raw JSON")
        terminal.read_output(0.5)
        terminal.send_keys("\x1b[A" * 3 + "\x1b[F\x1b[D")
        print_key_latency("Key to screen, raw JSON with 200 events, p95", measure_typing_latencies(terminal))


def measure_memory():
    with create_scratch_environment() as (directory, environment):
        with start_viewer("ours", directory, environment) as run:
            sizes = []
            for count in (100_000, 900_000):
                run.start_flood(30_000, count)
                run.wait_for_flood()
                sizes.append(run.terminal.usage.memory_info().rss / 1e6)
        is_met = sizes[1] <= 80 and sizes[1] <= 1.1 * sizes[0]
        print_measurement(
            "Memory after 100,000 and 1M hints",
            f"{sizes[0]:.0f} MB; {sizes[1]:.0f} MB",
            "80 MB, within 10%",
            is_met,
        )
        with Terminal([COMMAND, "--local"], environment) as terminal:
            drawn_at = terminal.wait_for_text("5 Status")
            page_seconds = terminal.wait_for_text("#t") - drawn_at
            print_measurement(
                "1M rows: first page, after the panes are drawn",
                format_milliseconds(page_seconds),
                "100 ms",
                page_seconds <= 0.1,
            )
            terminal.read_output(1)
            terminal.measure_key_latency("1", "follow")
            terminal.read_output(0.3)
            print_key_latency(
                "1M rows: top, end or a page, p95",
                measure_key_sequence(terminal, "g\x04\x04G\x15\x15" * 4, "#t"),
            )
            terminal.measure_key_latency("/", "leave the field")
            print_key_latency(
                "1M rows: typing a filter that matches nothing, p95", measure_typing_latencies(terminal, 15)
            )
            search_seconds = terminal.measure_key_latency("z", "Nothing matches")
            print_measurement(
                "1M rows: a search of all of them",
                format_milliseconds(search_seconds),
                "500 ms",
                search_seconds <= 0.5,
            )


def get_cpu_seconds(terminal):
    cpu_times = terminal.usage.cpu_times()
    return cpu_times.user + cpu_times.system


def measure_idle():
    with create_scratch_environment() as (_, environment), SandboxProcess(environment) as sandbox:
        sandbox.post_message("#ops", "an old message")
        with Terminal([COMMAND], sandbox.environment) as terminal:
            terminal.read_output(75)
            request_count = len(sandbox.list_requests())
            cpu_seconds = get_cpu_seconds(terminal)
            started_at = time.monotonic()
            terminal.read_output(120)
            cpu_share = (get_cpu_seconds(terminal) - cpu_seconds) / (time.monotonic() - started_at)
            requests_per_minute = (len(sandbox.list_requests()) - request_count) / 2
    print_measurement(
        "Idle",
        f"{cpu_share:.1%} of a core; {requests_per_minute:g} requests a minute",
        "1%; 6",
        cpu_share <= 0.01 and requests_per_minute <= 6,
    )
