"""Upper limits on input. The console rejects input that exceeds one, in bounded memory."""

KIB = 1024
MIB = 1024 * KIB

MAX_STREAM_EVENT_BYTES = 1 * MIB
MAX_REQUESTS_IN_FLIGHT = 20
MAX_REPLY_BYTES = 32 * MIB
MAX_WEBHOOK_BODY_BYTES = 1 * MIB
MAX_WEBHOOK_READ_SECONDS = 5.0
MAX_FILE_BYTES = 8 * MIB
MAX_TOKEN_FILE_BYTES = 64 * KIB
MAX_LINE_BYTES = 8 * MIB
MAX_SCENARIO_BYTES = 1 * MIB
MAX_SCENARIO_STEPS = 1000
MAX_JSON_DEPTH = 100
MAX_MESSAGE_CHARACTERS = 32_000
MAX_TOKEN_CHARACTERS = 4096
# Epoch seconds, within the years that every platform can format.
MAX_TIMESTAMP_SECONDS = 2**34


def format_byte_size(byte_count: int) -> str:
    """Format `byte_count` in whole MiB, or in whole KiB if it is under 1 MiB."""
    return f"{byte_count // MIB} MiB" if byte_count >= MIB else f"{byte_count // KIB} KiB"
