"""Wake hints: pointers to pending mail, with no body."""

import msgspec

from raft_console.protocol import json_codec, targets
from raft_console.protocol.json_codec import Seq


class Hint(msgspec.Struct, frozen=True, gc=False):
    """One frame of the hint stream, or one row of `GET /wake-hints`."""

    event_id: str
    seq: Seq | None = None
    message_id: str | None = None
    target: str | None = None
    channel_id: str | None = None
    wake_reason: str | None = None

    @property
    def is_app_event(self) -> bool:
        return self.channel_id is not None and self.channel_id.startswith(targets.APP_CHANNEL_PREFIX)

    @property
    def address(self) -> str:
        if self.is_app_event:
            return targets.get_app_event_target(self.message_id or "")
        return self.target or "(unnamed)"

    @property
    def reason(self) -> str:
        return "app event" if self.is_app_event else (self.wake_reason or "").removesuffix("_pending")


_decode_hint = msgspec.json.Decoder(Hint).decode


def parse_hint(data: str) -> Hint | None:
    try:
        return _decode_hint(data)
    except ValueError, RecursionError:
        # msgspec's decoder rejects lone surrogates and deep nesting, which a usable hint can contain.
        return json_codec.parse_or_none(data, Hint)
