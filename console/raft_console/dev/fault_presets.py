"""The faults that the demo and `dev` offer. Each table is keyed by the last part of the action's id."""

from typing import NamedTuple

lazy from raft_console.sandbox.faults import Fault, FaultName


class FaultPreset(NamedTuple):
    """A fault with its title in the command palette. The other fields are those of `Fault`."""

    title: str
    # The value of a `FaultName`. It is a string so that the sandbox is not imported before the first frame.
    name: str
    on: str | None = None
    seconds: int | None = None
    times: int = 1

    def to_fault(self) -> Fault:
        return Fault(FaultName(self.name), self.on, self.times, self.seconds)


_SHARED_FAULTS = frozendict(
    lose_reply=FaultPreset("lose Raft's reply to the next pull", "lose_reply", on="/events"),
    lose_send_reply=FaultPreset("post the next send, but lose Raft's reply", "lose_reply", on="send"),
    duplicate_hint=FaultPreset("send the next hint twice", "duplicate_hint"),
    duplicate_notice=FaultPreset("send the next webhook notice twice", "duplicate_notice"),
    lag_index=FaultPreset("keep the next message out of pulls for 15 s", "lag_index", seconds=15),
    silence_stream=FaultPreset("go silent on the hint stream", "silence_stream"),
    cut_stream=FaultPreset("cut the hint stream", "cut_stream"),
)
DEMO_FAULTS = _SHARED_FAULTS | frozendict(
    rate_limit=FaultPreset("answer three requests with 429", "rate_limit", seconds=8, times=3),
    unavailable=FaultPreset("answer three requests with 503", "unavailable", seconds=8, times=3),
    revoke=FaultPreset("revoke the token", "revoke"),
)
# Each request fault sets `on`. Otherwise the console's own requests would consume it before the agent's.
DEV_FAULTS = _SHARED_FAULTS | frozendict(
    lose_ack_reply=FaultPreset("lose the reply to the next pull that acknowledges", "lose_reply", on="ack"),
    rate_limit=FaultPreset("answer the next send with 429", "rate_limit", on="send", seconds=3),
    rate_limit_pull=FaultPreset("answer the next pull with 429", "rate_limit", on="/events", seconds=3),
    unavailable=FaultPreset("answer the next send with 503", "unavailable", on="send", seconds=3),
    unavailable_pull=FaultPreset("answer the next pull with 503", "unavailable", on="/events", seconds=3),
    commit_late=FaultPreset("store the next message 15 s late", "commit_late", seconds=15),
    delay_read_position=FaultPreset("apply the next read through /history 5 s late", "delay_read_position"),
    lose_read_position=FaultPreset(
        "answer the next read through /history, but mark nothing", "lose_read_position"
    ),
    server_draining=FaultPreset("refuse the next hint stream, as in a restart", "server_draining"),
    revoke=FaultPreset("revoke its token until you restart it", "revoke"),
)
