"""The workspace's stored entities, and the JSON that each route serializes them to."""

import uuid
from bisect import bisect_right, insort
from copy import replace
from dataclasses import dataclass, field
from typing import NamedTuple

from raft_console.protocol import timestamps
from raft_console.protocol.json_codec import Json
from raft_console.protocol.notices import PendingTarget
from raft_console.protocol.targets import Target

_MAX_NAMED_REACTORS = 5


def generate_id() -> str:
    return str(uuid.uuid4())


def derive_id(name: str) -> str:
    """Return a UUID that is the same for `name` in every run."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)))


def format_optional_timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else timestamps.format_timestamp(seconds)


@dataclass(eq=False)
class Member:
    """A sender of messages. `kind` is `human`, `agent` or `system`."""

    name: str
    id: str
    kind: str
    display_name: str | None = None

    @property
    def display_name_or_handle(self) -> str:
        return self.display_name or self.name


@dataclass(eq=False, slots=True)
class Channel:
    """Any conversation: as on Raft, a DM and a thread are channels too."""

    # A DM belongs to `dm_agent`, and its target names the peer.
    target: Target
    dm_agent: str | None
    id: str
    parent: Channel | None
    # The parent message, if this is a thread.
    root_post: Post | None = None
    posts: list[Post] = field(default_factory=list)
    tasks: list[StoredTask] = field(default_factory=list)
    # The channel ids of its threads, by the short id of the parent message.
    thread_ids: dict[str, str] = field(default_factory=dict)
    # One for each agent that may see it, by the agent's name.
    views: dict[str, ChannelView] = field(default_factory=dict)

    @property
    def stored_name(self) -> str:
        """Raft names a DM after an agent in it, so that agent cannot derive the peer from this name."""
        return self.dm_agent if self.dm_agent and not self.parent else _format_channel_name(self.target)

    def find_post_by_short_id(self, short_id: str) -> Post | None:
        return next((post for post in reversed(self.posts) if post.id.startswith(short_id)), None)

    def get_task(self, number: int) -> StoredTask | None:
        return self.tasks[number - 1] if 0 < number <= len(self.tasks) else None

    def add_task(self, post: Post, assignee: Member | None = None) -> StoredTask:
        post.task = StoredTask(post, len(self.tasks) + 1, assignee)
        self.tasks.append(post.task)
        return post.task

    def add_view(self, agent_name: str) -> None:
        target = self.target
        if self.dm_agent is not None and self.dm_agent != agent_name:
            # The peer addresses the DM by the name of `dm_agent`.
            target = replace(target, name=self.dm_agent)
        self.views[agent_name] = ChannelView(self, target)


@dataclass(eq=False, slots=True)
class ChannelView:
    """One agent's state in a channel: the target by which it addresses the channel, and its read position."""

    channel: Channel
    target: Target
    # Other members' messages, and the subset that mentions the agent. Both are in seq order.
    incoming: list[Post] = field(default_factory=list)
    mentions: list[Post] = field(default_factory=list)
    read_seq: int = 0

    @property
    def name(self) -> str:
        return _format_channel_name(self.target)

    def to_fields(self) -> Json:
        return {"channel_id": self.channel.id, "channel_name": self.name, "channel_type": self.target.kind}


def _format_channel_name(target: Target) -> str:
    if target.task is not None:
        return f"#{target.task}"
    return f"thread-{target.thread}" if target.thread else target.name


def count_up_to_seq(posts: list[Post], seq: float) -> int:
    """Return how many of `posts`, which are in seq order, have a seq at or below `seq`."""
    return bisect_right(posts, seq, key=lambda post: post.seq)


def insert_by_seq(posts: list[Post], new_post: Post) -> None:
    """Keep `posts` in seq order, although messages can commit out of order."""
    if posts and posts[-1].seq > new_post.seq:
        insort(posts, new_post, key=lambda post: post.seq)
    else:
        posts.append(new_post)


@dataclass(eq=False, slots=True)
class StoredTask:
    """A task. Its title is the content of `post`."""

    post: Post
    number: int
    assignee: Member | None
    status: str = "todo"
    description: str | None = None
    claimed_at: float | None = None
    completed_at: float | None = None
    id: str = field(default_factory=generate_id)

    def claim_for(self, member: Member, at: float) -> None:
        self.assignee = member
        self.claimed_at = at
        if self.status == "todo":
            self.status = "in_progress"

    def to_projection(self) -> Json:
        return {
            "title": self.post.content,
            "description": self.description,
            "revision": 1,
            "superseded": False,
        }


class Reaction(NamedTuple):
    """One member's reaction to a message."""

    emoji: str
    member: Member


@dataclass(eq=False, slots=True)
class Post:
    """A stored message. `at` is its creation time, in epoch seconds."""

    channel: Channel
    seq: int
    at: float
    author: Member
    content: str
    # The names of the agents that it mentions.
    mentions: tuple[str, ...] = ()
    task: StoredTask | None = None
    # Oldest first.
    reactions: tuple[Reaction, ...] = ()
    attachments: list[Json] | None = None
    id: str = field(default_factory=generate_id)
    # The agents that `mentions` names.
    mentioned_agents: tuple[Member, ...] = ()

    @property
    def short_id(self) -> str:
        return self.id[:8]

    @property
    def sender(self) -> str:
        return self.author.name

    @property
    def stored_microseconds(self) -> int:
        """The time that a search compares. As on Raft, it is never before the printed `createdAt`."""
        return max(round(self.at * 1_000_000), timestamps.to_milliseconds(self.at) * 1000)

    def is_addressed_to(self, agent: Member) -> bool:
        """Return whether the message mentions `agent`, or is a task assigned to it."""
        return agent.name in self.mentions or bool(self.task and self.task.assignee is agent)

    def add_reaction(self, emoji: str, member: Member) -> None:
        reaction = Reaction(emoji, member)
        if reaction not in self.reactions:
            self.reactions += (reaction,)

    def remove_reaction(self, emoji: str, member: Member) -> None:
        removed = Reaction(emoji, member)
        self.reactions = tuple(reaction for reaction in self.reactions if reaction != removed)

    def to_event(self, reader: Member) -> Json:
        """Serialize the message as `/events` returns it to `reader`."""
        view = self.channel.views[reader.name]
        event = {
            "seq": self.seq,
            "message_id": self.id,
            **view.to_fields(),
            "sender_id": self.author.id,
            "sender_name": self.sender,
            "sender_type": self.author.kind,
            "senderType": self.author.kind,
            "sender_description": None,
            "sender_timezone": None,
            "content": self.content.rstrip(),
            "timestamp": timestamps.format_timestamp(self.at),
        }
        if parent := self.channel.parent:
            event |= {f"parent_{key}": value for key, value in parent.views[reader.name].to_fields().items()}
        if task := self.task:
            assignee = task.assignee
            event |= {
                "task_status": task.status,
                "task_number": task.number,
                "task_assignee_type": assignee.kind if assignee else None,
                "task_assignee_id": assignee.id if assignee else None,
                "task_assignee_name": assignee.name if assignee else None,
                "task_current_projection": task.to_projection(),
            }
        optional_fields = {
            "task_conversation_number": view.target.task,
            "mentioned": reader.name in self.mentions,
            "attachments": self.attachments,
        }
        return event | {key: value for key, value in optional_fields.items() if value}

    def to_history(self) -> Json:
        """Serialize the message as `/history` returns it."""
        task = self.task
        assignee = task.assignee if task else None
        message = {
            "id": self.id,
            "seq": self.seq,
            "channelId": self.channel.id,
            "senderType": self.author.kind,
            "senderId": self.author.id,
            "senderName": self.sender,
            "senderDescription": None,
            "messageType": "chat",
            "content": self.content,
            "createdAt": timestamps.format_timestamp(self.at),
            "threadId": self.channel.thread_ids.get(self.short_id),
            "taskAssigneeType": assignee.kind if assignee else None,
            "taskAssigneeName": assignee.name if assignee else None,
            "attachments": self.attachments or [],
            "reactions": self._serialize_reactions(),
            "mentions": [
                {"type": "agent", "id": agent.id, "name": agent.name} for agent in self.mentioned_agents
            ],
        }
        if task:
            message |= {
                "taskStatus": task.status,
                "taskNumber": task.number,
                "taskAssigneeId": assignee.id if assignee else None,
                "taskClaimedAt": format_optional_timestamp(task.claimed_at),
                "taskCompletedAt": format_optional_timestamp(task.completed_at),
                "taskCurrentProjection": task.to_projection(),
            }
        return message

    def _serialize_reactions(self) -> list[Json]:
        members_by_emoji: dict[str, list[Member]] = {}
        for emoji, member in self.reactions:
            members_by_emoji.setdefault(emoji, []).append(member)
        return [
            {
                "emoji": emoji,
                "count": len(members),
                "reactorIds": [member.id for member in members],
                "reactorNames": [member.display_name_or_handle for member in members],
                "reactors": [
                    {"name": member.name, "kind": member.kind} for member in members[:_MAX_NAMED_REACTORS]
                ],
            }
            for emoji, members in members_by_emoji.items()
        ]

    def to_hint(self, reader: Member) -> Json:
        view = self.channel.views[reader.name]
        return build_hint(self.id, self.seq, str(view.target), view.to_fields(), self._wake_reason)

    @property
    def _wake_reason(self) -> str:
        if self.task:
            return "task"
        return "system_notice" if self.author.kind == "system" else "message"

    def to_pending_target(self, reader: Member) -> PendingTarget:
        """Describe the message as a row of a webhook notice to `reader`."""
        target = self.channel.views[reader.name].target
        flags = {
            "dm": target.kind == "dm",
            "mention": reader.name in self.mentions,
            "task": self.task or target.task,
            "thread": target.thread,
        }
        return PendingTarget(
            target=str(target),
            channel_id=self.channel.id,
            channel_type=target.kind,
            pending_count=1,
            first_pending_msg_id=self.id,
            latest_msg_id=self.id,
            latest_sender_name=self.sender,
            latest_sender_type=self.author.kind,
            flags=[flag for flag, applies in flags.items() if applies],
            latest_seq=str(self.seq),
        )


def build_hint(
    message_id: str | None, seq: int | None, target: str, channel_fields: Json, reason: str
) -> Json:
    return {
        "event_id": f"wake-hint:{message_id}",
        "seq": seq,
        "message_id": message_id,
        "target": target,
        **channel_fields,
        "wake_reason": f"{reason}_pending",
    }
