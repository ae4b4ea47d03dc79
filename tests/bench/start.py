"""The time from process start to a drawn screen or a printed result.

The programs alternate, so they share any noise.
"""

import statistics

from tests.bench.measurement import create_scratch_environment, get_peer_command, print_ratio, time_command
from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal

ROUNDS = 11
FIVE_PANES = ("1 Hints", "2 Inbox", "3 Webhook", "4 Presence", "5 Status")


def measure_startup():
    with create_scratch_environment() as (directory, environment), SandboxProcess(environment) as sandbox:
        (directory / "event.json").write_text(
            '{"eventId": "a", "occurredAt": "2027-01-05", "status": "working"}'
        )

        def time_first_screen(command, *texts):
            with Terminal(command, sandbox.environment, (140, 40), directory) as terminal:
                seconds = terminal.wait_for_text(*texts) - terminal.started_at
                assert all(text in terminal.screen for text in texts), terminal.screen
                return seconds

        runs = {
            "ours": lambda: time_first_screen([COMMAND], *FIVE_PANES),
            "demo": lambda: time_first_screen([COMMAND, "demo"], "Rotate the staging key"),
            "posting": lambda: time_first_screen([get_peer_command("posting")], "Headers", "Response"),
            "harlequin": lambda: time_first_screen(
                [get_peer_command("harlequin")], "Query Editor", "Data Catalog"
            ),
            "help": lambda: time_command([COMMAND, "--help"], environment),
            "check": lambda: time_command(
                [COMMAND, "status", "check", directory / "event.json"], environment
            ),
            "posting help": lambda: time_command([get_peer_command("posting"), "--help"], environment),
        }
        rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS + 1)][1:]
    median = {name: statistics.median(durations[name] for durations in rounds) for name in runs}
    for name in ("posting", "harlequin"):
        print_ratio("Start to all five panes", median["ours"], name, median[name], 0.3)
    print_ratio("`demo` to first mail", median["demo"], "posting", median["posting"], 0.5)
    print_ratio("`--help`", median["help"], "posting", median["posting help"], 0.2)
    print_ratio("`status check`", median["check"], "posting `--help`", median["posting help"], 0.3)
