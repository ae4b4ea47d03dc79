"""The record of one request to the webhook receiver, and its output formats."""

import shlex

from msgspec import Struct, field

from raft_console.journal.feed import FeedEntry
from raft_console.limits import KIB
from raft_console.protocol import json_codec, notices, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.notices import Notice, VerificationResult

MAX_RETAINED_BYTES = 64 * KIB
RETAINED_HEADERS = (
    "content-type",
    "user-agent",
    notices.SIGNATURE_HEADER,
    notices.DELIVERY_HEADER,
    notices.TRACE_HEADER,
)


class Delivery(Struct, rename="camel"):
    """A request with its raw body, the result of verifying it, and the status of the response."""

    at: float
    request_id: str
    # A `VerificationResult`, or "body_too_large" or "read_timeout".
    finding: str
    status: int
    headers: dict[str, str]
    # Bytes that are not UTF-8 are stored as surrogate escapes.
    body: str = ""
    # False if the body was not read, or was truncated to MAX_RETAINED_BYTES.
    is_body_complete: bool = field(default=True, name="isWhole")
    notice: Notice | None = None
    # The status or error code that resulted from forwarding the request, if it was forwarded.
    forward_outcome: str | None = field(name="forwarded", default=None)
    # What to check if forwarding failed.
    advice: str = ""

    @property
    def raw_body(self) -> bytes:
        return self.body.encode(errors="surrogateescape")

    @property
    def is_verified(self) -> bool:
        return self.finding == VerificationResult.VERIFIED

    @property
    def targets(self) -> str:
        """The notice's targets, separated by spaces. A notice with no targets is a probe."""
        if self.notice is None:
            return ""
        return " ".join(pending.target for pending in self.notice.targets) or "probe"

    def to_feed_entry(self) -> FeedEntry:
        pending_targets = self.notice.targets if self.notice else []
        message_ids = {
            str(message_id)
            for pending in pending_targets
            for message_id in (pending.first_pending_msg_id, pending.latest_msg_id)
            if message_id
        }
        return FeedEntry(
            self.at,
            self.finding,
            self.targets,
            str(self.status),
            " ".join(message_ids),
            raw=json_codec.dumps(self),
        )

    def to_json(self) -> Json:
        return {
            "at": timestamps.format_timestamp(self.at),
            "verified": self.is_verified,
            "finding": self.finding,
            "status": self.status,
            "requestId": self.request_id,
            "deliveryId": self.headers.get(notices.DELIVERY_HEADER),
            "traceId": self.headers.get(notices.TRACE_HEADER),
            "forwarded": self.forward_outcome,
            "notice": json_codec.loads(self.body) if self.notice and self.is_body_complete else self.notice,
        }

    def format_line(self) -> str:
        forwarded = f"  forwarded: {self.forward_outcome}" if self.forward_outcome else ""
        trace = f"  trace {self.headers.get(notices.TRACE_HEADER, 'none')}"
        outcome = f"{self.status}  {self.finding}  {self.targets}{forwarded}"
        return f"{timestamps.format_timestamp(self.at)}  {outcome}{trace}  {self.advice}".rstrip()

    def to_curl(self, url: str) -> str:
        """Return a shell command that sends the same body and headers to `url`."""
        arguments = ["curl", "--url", url]
        for name, value in self.headers.items():
            if value.isprintable():
                arguments += ["-H", f"{name}: {value}"]
        arguments += ["--data-binary", "@-"]
        return f"printf '{_escape_for_printf(self.raw_body)}' | {shlex.join(arguments)}"


def _escape_for_printf(data: bytes) -> str:
    """Use octal escapes, which preserve the exact bytes in any shell and any clipboard."""
    return "".join(
        chr(byte) if ord(" ") <= byte <= ord("~") and byte not in b"\\%'-" else f"\\{byte:03o}"
        for byte in data
    )
