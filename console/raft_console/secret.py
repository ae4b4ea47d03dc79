"""A wrapper that keeps a secret from being printed, and the masking of known secrets in any text."""

import json
import re
from typing import override
from urllib.parse import quote

MASK = "[secret]"
WEBHOOK_SECRET_VARIABLE = "RAFT_WEBHOOK_SECRET"
TOKEN_PREFIX = "sk_agent_"
# Environment variables with these prefixes can give a program access to a real agent's credential.
RAFT_VARIABLE_PREFIXES = ("RAFT_", "SLOCK_")

_TOKEN_PATTERN = re.compile(TOKEN_PREFIX + r"[A-Za-z0-9_-]{16,}")
# Masking a shorter value would garble ordinary text.
_MIN_MASKED_LENGTH = 16
# Every encoding of every registered secret. Readers iterate over a copy, because any thread may add one.
_masked_values: set[str] = set()
# The values of `Secret` objects. Unlike other masked values, they are removed from a child's environment.
_secret_object_values: set[str] = set()


def register_secret(value: str) -> None:
    """Make `mask_secrets` mask `value`, also where it is JSON-escaped or percent-encoded."""
    if len(value) < _MIN_MASKED_LENGTH or _TOKEN_PATTERN.fullmatch(value):
        return
    # The journal and exports hold JSON inside JSON.
    escaped = json.dumps(value)[1:-1]
    escaped_twice = json.dumps(escaped)[1:-1]
    percent_encoded = quote(value, safe="", errors="replace")
    _masked_values.update((value, escaped, escaped_twice, percent_encoded))


def contains_console_secret(text: str) -> bool:
    """Return whether `text` contains an agent token or the value of a `Secret`."""
    return bool(_TOKEN_PATTERN.search(text)) or any(value in text for value in _secret_object_values.copy())


class Secret:
    """A string that prints as `MASK`. Creating one registers its value with `mask_secrets`."""

    __slots__ = ("_value",)

    def __init__(self, value: str) -> None:
        self._value = value
        register_secret(value)
        if value in _masked_values:
            _secret_object_values.add(value)

    def reveal(self) -> str:
        return self._value

    @override
    def __repr__(self) -> str:
        return MASK


def mask_secrets(text: str) -> str:
    """Mask every agent token, and every registered secret, in `text`."""
    if TOKEN_PREFIX in text:
        text = _TOKEN_PATTERN.sub(MASK, text)
    # The longest first, so that a secret that contains another is masked whole.
    for value in sorted(_masked_values.copy(), key=len, reverse=True):
        text = text.replace(value, MASK)
    return text
