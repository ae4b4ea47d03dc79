"""Times every command with 100 ms of latency for each request, as on a remote server."""

import statistics

from tests.bench.measurement import (
    create_scratch_environment,
    format_milliseconds,
    print_measurement,
    time_command,
)
from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal

LATENCY_SECONDS = 0.1
_ROUNDS = 3
_COMMANDS = (
    "doctor",
    "answers",
    "whoami",
    "hints",
    "inbox list",
    "inbox peek #room1",
    "inbox reply #room1 hi --yes",
    "inbox done #room1 --yes",
    "inbox done --chatter --dry-run",
    "inbox pull --yes",
    "inbox ack --yes",
    "trace {id}",
    "webhook status",
    "webhook register {url} --yes",
    "webhook unregister --yes",
    "inbox cleared",
    "tap -- true",
    "status send online --yes",
)


def post_backlog(sandbox, message_count, conversation_count):
    """Of the conversations, one in ten is a DM and one in five ends with a mention."""
    for number in range(message_count):
        conversation = number % conversation_count
        is_last = number >= message_count - conversation_count
        is_dm = conversation % 10 == 9
        mention = "@scout " if is_last and conversation % 5 == 3 else ""
        sender = f"p{conversation}" if is_dm else "mei"
        target = f"dm:@{sender}" if is_dm else f"#room{conversation}"
        last_message = sandbox.post_message(target, f"{mention}line {number}", sender)
    return last_message


def time_commands(latency_seconds):
    with (
        create_scratch_environment() as (_, environment),
        SandboxProcess(environment, latency_seconds) as sandbox,
    ):
        last_message = post_backlog(sandbox, 200, 50)
        with Terminal([COMMAND], sandbox.environment) as terminal:
            durations = {"The dashboard's verdict": terminal.wait_for_text("healthy") - terminal.started_at}
        for line in _COMMANDS:
            command = [COMMAND, *line.format(id=last_message["id"], url=sandbox.startup_info["url"]).split()]
            durations[f"`{line.format(id='ID', url='URL')}`"] = time_command(command, sandbox.environment)
        return durations


def measure_round_trips():
    """The added time divided by the latency is the number of sequential round trips."""
    loopback_rounds = [time_commands(0) for _ in range(_ROUNDS)]
    delayed_rounds = [time_commands(LATENCY_SECONDS) for _ in range(_ROUNDS)]
    for step in loopback_rounds[0]:
        loopback_seconds = statistics.median(durations[step] for durations in loopback_rounds)
        delayed_seconds = statistics.median(durations[step] for durations in delayed_rounds)
        print_measurement(
            f"{step}, on loopback and at 100 ms",
            f"{format_milliseconds(loopback_seconds)}; {format_milliseconds(delayed_seconds)}; "
            f"{(delayed_seconds - loopback_seconds) / LATENCY_SECONDS:.0f} round trips",
        )


def measure_bulk_mark_read():
    for conversation_count in (25, 200, 1):
        with (
            create_scratch_environment() as (_, environment),
            SandboxProcess(environment, LATENCY_SECONDS) as sandbox,
        ):
            for number in range(2000):
                sandbox.post_message(f"#room{number % conversation_count}", f"line {number}")
            with Terminal([COMMAND], sandbox.environment) as terminal:
                terminal.wait_for_text("healthy")
                terminal.measure_key_latency("W", "Cancel")
                terminal.measure_key_latency("\t\r", "OPERATE")
                seconds = terminal.measure_key_latency("*d", "Cancel")
                terminal.read_output(0.6)  # Longer than the confirm delay.
                while "Read on" in terminal.screen:
                    terminal.send_keys("y")
                    terminal.read_output(0.2)
                seconds += terminal.measure_key_latency("y", "Marked 2,000 messages read")
            print_measurement(
                f"Clearing 2,000 in {conversation_count} conversations at 100 ms",
                format_milliseconds(seconds),
            )
