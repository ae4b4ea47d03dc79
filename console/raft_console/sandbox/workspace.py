"""The workspace: its members, its channels, and a mailbox for each agent."""

import copy
import itertools
import math
import re
from bisect import insort
from typing import NamedTuple

from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import Rules
from raft_console.protocol.targets import Target
from raft_console.sandbox.agent import SandboxAgent
from raft_console.sandbox.faults import Fault, FaultInjector, FaultName
from raft_console.sandbox.mailbox import Mailbox
from raft_console.sandbox.models import Channel, Member, Post, derive_id, generate_id, insert_by_seq
from raft_console.sandbox.scheduler import Scheduler
from raft_console.system.clock import Clock

FIRST_AGENT_NAME = "scout"
_MENTION_PATTERN = re.compile(r"(?<![A-Za-z0-9_])@([A-Za-z0-9_-]+)")
_MAX_HISTORY_AGE_SECONDS = 30 * 86_400
_FIRST_SEQ = 1001


class _ChannelKey(NamedTuple):
    """Identifies a channel, whichever agent addresses it. `dm_agent` is None unless it is in a DM."""

    target: Target
    dm_agent: str | None


class Workspace:
    """All the state of a sandbox, and the operations that span several agents."""

    slug = "acme"

    def __init__(self, clock: Clock, rules: Rules, agent_count: int) -> None:
        if agent_count < 1:
            raise ValueError(f"agent_count must be at least 1, got {agent_count}.")
        self.id = generate_id()
        self.clock = clock
        self.scheduler = Scheduler(clock)
        self.faults = FaultInjector()
        names = [FIRST_AGENT_NAME, *(f"{FIRST_AGENT_NAME}-{number}" for number in range(2, agent_count + 1))]
        self.mailboxes = {
            name: Mailbox(SandboxAgent(name, rules), self.scheduler, self.faults) for name in names
        }
        # The default, wherever no agent is named.
        self.first_mailbox = self.mailboxes[FIRST_AGENT_NAME]
        self.members: dict[str, Member] = {name: mailbox.agent for name, mailbox in self.mailboxes.items()}
        self.channels: dict[_ChannelKey, Channel] = {}
        # The committed messages, by id.
        self.posts: dict[str, Post] = {}
        # The searchable messages, oldest first, by sender id. The key None has those of every sender.
        self.search_index: dict[str | None, list[Post]] = {}
        # Whether the Free plan's history limit applies, and the hit count that the owner would see.
        self.history_limited = False
        self.history_limit_hits = 0
        self._seq_counter = itertools.count(_FIRST_SEQ)

    def get_member(self, name: str) -> Member:
        """Return the member called `name`. An unknown name is added as a person, or as the system."""
        if name not in self.members:
            kind = "system" if name == "system" else "human"
            self.members[name] = Member(name, derive_id(name), kind)
        return self.members[name]

    def find_channel(self, target: Target, agent_name: str = FIRST_AGENT_NAME) -> Channel | None:
        return self.channels.get(self._get_channel_key(target, agent_name))

    def open_channel(self, target: Target, agent_name: str = FIRST_AGENT_NAME) -> Channel:
        """Return the channel that the agent addresses as `target`, creating it if it is missing."""
        if channel := self.find_channel(target, agent_name):
            return channel
        parent = self.open_channel(target.root, agent_name) if target.kind == "thread" else None
        return self._create_channel(self._get_channel_key(target, agent_name), parent)

    def _create_channel(self, key: _ChannelKey, parent: Channel | None) -> Channel:
        target, dm_agent = key
        channel = Channel(target, dm_agent, derive_id(f"{dm_agent} {target}"), parent)
        self.channels[key] = channel
        participant_names = (dm_agent, self.get_member(target.name).name) if dm_agent else self.mailboxes
        for name in participant_names:
            if name in self.mailboxes:
                channel.add_view(name)
        if parent and target.thread:
            parent.thread_ids[target.thread] = channel.id
            channel.root_post = parent.find_post_by_short_id(target.thread)
        return channel

    def _get_channel_key(self, target: Target, agent_name: str) -> _ChannelKey:
        if not target.is_dm:
            return _ChannelKey(target, dm_agent=None)
        # Two agents share one DM, which each addresses by the other's name. The first by name owns it.
        if target.name in self.mailboxes and target.name < agent_name:
            return _ChannelKey(copy.replace(target, name=agent_name), dm_agent=target.name)
        return _ChannelKey(target, dm_agent=agent_name)

    def open_channel_for_sender(self, target: Target, sender: str) -> Channel:
        """Open the channel to which `sender` posts.

        A person addresses a DM as `dm:@<agent>`, or as `dm:@<person>` for the DM with the first agent.
        """
        if sender in self.mailboxes:
            return self.open_channel(target, sender)
        if target.is_dm and target.name in self.mailboxes:
            return self.open_channel(copy.replace(target, name=sender), target.name)
        return self.open_channel(target)

    def post_message(
        self,
        channel: Channel,
        sender: str,
        content: str,
        *,
        task: bool = False,
        assignee: Member | None = None,
        attachments: list[Json] | None = None,
        at: float | None = None,
    ) -> Post:
        """Create a message with the next seq, and commit it: now, or later under a `commit_late` fault."""
        handles = dict.fromkeys(handle.lower() for handle in _MENTION_PATTERN.findall(content))
        mentions = tuple(name for name in handles if name in channel.views and name != sender)
        post = Post(
            channel,
            seq=next(self._seq_counter),
            at=self.clock.now() if at is None else at,
            author=self.get_member(sender),
            content=content,
            mentions=mentions,
            mentioned_agents=tuple(self.members[name] for name in mentions),
            attachments=attachments,
        )
        if task or assignee:
            channel.add_task(post, assignee)
        fault = self.faults.consume_fault(FaultName.COMMIT_LATE) if post.author.kind == "human" else None
        if fault:
            for name in channel.views:
                self.mailboxes[name].register_uncommitted_post(post)
            self.scheduler.call_later(fault.delay_seconds, lambda: self._commit_post(post))
        else:
            self._commit_post(post)
        return post

    def _commit_post(self, post: Post) -> None:
        """Make `post` visible to every route, and deliver it."""
        channel = post.channel
        sender = post.sender
        insert_by_seq(channel.posts, post)
        self.posts[post.id] = post
        if post.author.kind != "system":
            for sender_id in (None, post.author.id):
                _insert_by_time(self.search_index.setdefault(sender_id, []), post)
        if sender in channel.views:
            self.mailboxes[sender].record_own_post(post)
        recipient_names = [name for name in channel.views if name != sender]
        if not recipient_names:
            return
        lag_fault = self.faults.consume_fault(FaultName.LAG_INDEX)
        lag_seconds = lag_fault.delay_seconds if lag_fault else 0
        for name in recipient_names:
            self.mailboxes[name].receive_post(post, lag_seconds)

    def get_visibility_cutoff(self) -> float:
        """Return the time before which the plan's history limit hides messages."""
        return self.clock.now() - _MAX_HISTORY_AGE_SECONDS if self.history_limited else -math.inf

    def inject_fault(self, fault: Fault) -> None:
        """Apply a fault that takes effect immediately, or arm any other."""
        match fault.name:
            case FaultName.CUT_STREAM:
                for mailbox in self.mailboxes.values():
                    mailbox.streams.close_all()
            case FaultName.SILENCE_STREAM:
                for mailbox in self.mailboxes.values():
                    mailbox.streams.silence_all()
            case FaultName.REVOKE:
                self.first_mailbox.revoke_key(self.first_mailbox.agent.key)
            case _:
                # Arm a copy, because each use decrements `times`.
                self.faults.armed.append(copy.copy(fault))


def _insert_by_time(posts: list[Post], new_post: Post) -> None:
    """As on Raft, messages of the same microsecond are ordered by id, and not by seq."""
    insort(posts, new_post, key=lambda post: (post.stored_microseconds, post.id))
