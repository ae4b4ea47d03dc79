"""Named faults, armed by a control route, the demo or `check`."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct


class FaultName(StrEnum):
    """The kinds of fault. docs/sandbox.md describes the effect of each."""

    LOSE_REPLY = "lose_reply"
    DUPLICATE_HINT = "duplicate_hint"
    DUPLICATE_NOTICE = "duplicate_notice"
    LAG_INDEX = "lag_index"
    COMMIT_LATE = "commit_late"
    DELAY_READ_POSITION = "delay_read_position"
    LOSE_READ_POSITION = "lose_read_position"
    SILENCE_STREAM = "silence_stream"
    CUT_STREAM = "cut_stream"
    RATE_LIMIT = "rate_limit"
    UNAVAILABLE = "unavailable"
    SERVER_DRAINING = "server_draining"
    REVOKE = "revoke"


# The faults that `Fault.on` can restrict to certain requests.
REQUEST_FAULTS = (FaultName.LOSE_REPLY, FaultName.RATE_LIMIT, FaultName.UNAVAILABLE)
_DEFAULT_DELAY_SECONDS = 5
_DEFAULT_RETRY_AFTER_SECONDS = 1


class Fault(Struct, forbid_unknown_fields=True):
    """A fault to inject. It is also the body of `POST /sandbox/faults`."""

    name: FaultName
    # Which requests it applies to: a path such as "/events", or "ack" or "send". None means any.
    on: str | None = None
    # How many more times it applies.
    times: Annotated[int, Meta(ge=1)] = 1
    # The index's lag, the delay of a write, or the Retry-After of a 429 or 503.
    seconds: Annotated[int, Meta(ge=1, le=86_400)] | None = None

    @property
    def delay_seconds(self) -> int:
        return self.seconds or _DEFAULT_DELAY_SECONDS

    @property
    def retry_after_seconds(self) -> int:
        return self.seconds or _DEFAULT_RETRY_AFTER_SECONDS


class FaultInjector:
    """Holds the armed faults until the code that each one affects consumes it."""

    def __init__(self) -> None:
        self.armed: list[Fault] = []

    def consume_fault(self, name: FaultName, *labels: str) -> Fault | None:
        """Decrement and return the first armed fault of `name` whose `on` is None or in `labels`."""
        for fault in self.armed:
            if fault.name is name and (fault.on is None or fault.on in labels):
                fault.times -= 1
                if not fault.times:
                    self.armed.remove(fault)
                return fault
        return None
