"""Validation of a message to be sent as the agent, and the outcomes of a send."""

from enum import StrEnum

from raft_console.errors import RefusedError
from raft_console.limits import MAX_MESSAGE_CHARACTERS
from raft_console.protocol import json_codec, rules
from raft_console.secret import mask_secrets

# Reserves 1 KiB for the rest of the request.
_MAX_CONTENT_BYTES = rules.MAX_REQUEST_BYTES - 1024


class SendOutcome(StrEnum):
    """Whether a message was posted, held because newer messages exist, or got no reply."""

    SENT = "sent"
    HELD = "held"
    UNKNOWN = "unknown"


def validate_message_text(text: str) -> None:
    """Raise RefusedError if `text` is blank, exceeds Raft's limits, or contains a secret."""
    if not text.strip():
        raise RefusedError("The reply is empty.")
    unit_count = json_codec.count_utf16_units(text)
    byte_count = len(json_codec.dumps(text).encode())
    if unit_count > MAX_MESSAGE_CHARACTERS or byte_count > _MAX_CONTENT_BYTES:
        raise RefusedError(
            f"The reply is over Raft's limit of {MAX_MESSAGE_CHARACTERS:,} characters or 100 kB.", "Split it."
        )
    if mask_secrets(text) != text:
        raise RefusedError("The reply contains a token or a webhook secret.", "Take that out first.")
