"""The filter for secrets in a child's environment."""

from collections.abc import Mapping

from raft_console.secret import (
    RAFT_VARIABLE_PREFIXES,
    TOKEN_PREFIX,
    WEBHOOK_SECRET_VARIABLE,
    contains_console_secret,
)

_SECRET_VARIABLES = (
    "RAFT_AGENT_CREDENTIAL",
    "RAFT_CHANNEL_TOKEN",
    "RAFT_CONSOLE_NOTIFY",
    WEBHOOK_SECRET_VARIABLE,
)
# A shorter secret can occur by chance in an unrelated value, such as PATH.
_MIN_SEARCHED_LENGTH = 16


def remove_secrets(environment: Mapping[str, str], *, keep_raft_settings: bool = False) -> dict[str, str]:
    """Return `environment` without any variable that holds an agent token or a secret of this process.

    The other RAFT_* and SLOCK_* variables can lead to a stored credential, so they are removed too, unless
    `keep_raft_settings` is true.
    """
    secret_values = [environment.get(name, "").strip() for name in _SECRET_VARIABLES]
    substrings = [TOKEN_PREFIX, *(value for value in secret_values if len(value) >= _MIN_SEARCHED_LENGTH)]

    def is_removed(name: str, value: str) -> bool:
        if name in _SECRET_VARIABLES:
            return True
        if name.startswith(RAFT_VARIABLE_PREFIXES) and not keep_raft_settings:
            return True
        return any(substring in value for substring in substrings) or contains_console_secret(value)

    return {name: value for name, value in environment.items() if not is_removed(name.upper(), value)}
