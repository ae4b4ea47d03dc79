"""The `status` group. It loads each command separately, because `check` needs no network stack and is run
in loops.
"""

from raft_console.cli.lazy_group import LazyCommand, LazyGroup
lazy from raft_console.cli.commands import status_check, status_send

status = LazyGroup(
    "status",
    help="Check or send reports of what the agent is doing.",
    lazy_commands=frozendict(
        check=LazyCommand(
            lambda: status_check.check, "Say what Raft would answer to a file of events. Offline."
        ),
        send=LazyCommand(lambda: status_send.send, "Report a status as the agent."),
    ),
)
