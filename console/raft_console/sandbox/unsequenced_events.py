"""Inbox items that are not stored messages, and so have no seq: app events and system notices."""

import hashlib
from dataclasses import dataclass, field

from raft_console.protocol import json_codec, targets, timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.notices import PendingTarget
from raft_console.sandbox.models import Channel, Member, Post, build_hint, derive_id, generate_id

_SYSTEM_MEMBER = Member("system", "system", "system")


@dataclass(eq=False, slots=True)
class AppEvent:
    """An event that a third-party app sent to one agent. `/events` delivers it only once."""

    at: float
    expires_at: float
    app: str
    summary: str
    payload: Json
    id: str = field(default_factory=generate_id)

    def _build_channel_fields(self, reader: Member) -> Json:
        channel = targets.APP_CHANNEL_PREFIX + reader.id
        return {"channel_id": channel, "channel_name": channel, "channel_type": "dm"}

    def _format_content(self, with_payload: bool) -> str:
        headline = f"Third-party event: {self.summary}"
        if not self.payload:
            return headline
        if with_payload:
            return f"{headline}\n{json_codec.dumps(self.payload)}"
        return f"{headline}\nIts data was left out. Read {targets.get_app_event_target(self.id)} for it."

    def to_event(self, reader: Member, *, with_payload: bool = False) -> Json:
        client_fields = {"client_id": self.app, "client_name": self.app}
        return {
            "message_id": self.id,
            **self._build_channel_fields(reader),
            "sender_id": derive_id(self.app),
            "sender_name": self.app,
            "sender_description": self.app,
            "sender_type": "third_party_app",
            "senderType": "third_party_app",
            "timestamp": timestamps.format_timestamp(self.at),
            "content": self._format_content(with_payload),
            "third_party_event": {
                "id": self.id,
                "kind": "event",
                **client_fields,
                "external_event_id": None,
                "payload_hash": hashlib.sha256(json_codec.dumps(self.payload).encode()).hexdigest(),
                "payload": self.payload if with_payload else {},
                "expires_at": timestamps.format_timestamp(self.expires_at),
                "source": {**client_fields, "oauth_client_id": derive_id(self.app)},
            },
        }

    def to_hint(self, reader: Member) -> Json:
        target = f"dm:@{targets.APP_CHANNEL_PREFIX}{reader.id}"
        return build_hint(self.id, None, target, self._build_channel_fields(reader), "message")

    def to_pending_target(self, reader: Member) -> PendingTarget:
        return PendingTarget(
            target=targets.get_app_event_target(self.id),
            pending_count=1,
            first_pending_msg_id=self.id,
            latest_msg_id=self.id,
            latest_sender_name=self.app,
            latest_sender_type="third_party_app",
            flags=[],
        )


@dataclass(eq=False, slots=True)
class SystemNotice:
    """A system message that only one agent receives. It is not stored, so it has no id and no seq."""

    channel: Channel
    at: float
    content: str

    def to_event(self, reader: Member) -> Json:
        event = Post(self.channel, 0, self.at, _SYSTEM_MEMBER, self.content).to_event(reader)
        return {key: value for key, value in event.items() if key not in ("seq", "message_id")}

    def to_hint(self, reader: Member) -> Json:
        view = self.channel.views[reader.name]
        hint = build_hint(None, None, str(view.target), view.to_fields(), "system_notice")
        return hint | {"event_id": f"wake-hint:{self.channel.id}-{timestamps.format_timestamp(self.at)}"}
