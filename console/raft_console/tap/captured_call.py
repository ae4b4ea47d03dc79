"""The raw bytes of one relayed call. Capturing is cheap, and parsing is left to another thread."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from raft_console.limits import KIB, MIB

type Headers = Sequence[tuple[bytes, bytes]]
type StreamPhase = Literal["opened", "frames", "closed"]

# Large enough for a batch of 20 messages of the maximum length.
MAX_BODY_BYTES = 2 * MIB
_OVERHEAD_BYTES = 2 * KIB


@dataclass(slots=True)
class CapturedBody:
    """A body's size and chunks.

    Above MAX_BODY_BYTES all chunks are dropped, because truncation could split a secret and defeat masking.
    """

    size: int = 0
    chunks: list[bytes] = field(default_factory=list)

    def append_chunk(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.size <= MAX_BODY_BYTES:
            self.chunks.append(chunk)
        else:
            self.chunks.clear()


@dataclass(slots=True)
class CapturedCall:
    """A request and as much of its response as has arrived. `status` is None until the response head."""

    at: float
    method: bytes
    target: bytes
    request_headers: Headers
    request: CapturedBody = field(default_factory=CapturedBody)
    was_sent: bool = False
    status: int | None = None
    reply_headers: Headers = ()
    reply: CapturedBody = field(default_factory=CapturedBody)
    duration_seconds: float = 0
    error: str | None = None
    # Set only for an event stream, which is reported on opening, for each group of frames, and on closing.
    stream_phase: StreamPhase | None = None

    @property
    def size(self) -> int:
        """The approximate memory use in bytes."""
        return _OVERHEAD_BYTES + sum(body.size for body in (self.request, self.reply) if body.chunks)


def get_header(headers: Headers, name: bytes) -> str:
    """Return the value of the first header called `name`, which must be in lower case, or ""."""
    for header_name, value in headers:
        if header_name.lower() == name:
            return value.decode("latin-1")
    return ""
