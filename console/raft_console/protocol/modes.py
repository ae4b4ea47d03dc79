"""The console's access modes."""

from enum import StrEnum


class Mode(StrEnum):
    """Which requests the console may make with an agent's credential."""

    # No calls at all.
    LOCAL = "local"
    # Only reads with no side effect on the agent's mail.
    WATCH = "watch"
    # Every request, after an explicit take-over.
    OPERATE = "operate"
