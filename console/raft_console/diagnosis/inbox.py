"""Checks that the agent's mail is being read, and detects other consumers of it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from raft_console.asks.matcher import get_sort_key
from raft_console.diagnosis import push
from raft_console.diagnosis.bridge import get_accepted_wakes
from raft_console.diagnosis.checks import BROKEN, OK, UNKNOWN, WARNING, build_unknown_check, format_age
from raft_console.diagnosis.presence import get_own_report
from raft_console.protocol.bridge import MAX_REWAKE_INTERVAL_SECONDS
from raft_console.protocol.chat import ChatMessage
from raft_console.protocol.messages import Conversation, Mail
from raft_console.protocol.presence import BUSY_STATES
from raft_console.protocol.timestamps import parse_timestamp
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.state.snapshots import Check, UnreadSnapshot
from raft_console.text import format_count, format_duration

NOT_READING_FIX = (
    "Check that the agent pulls and acknowledges its mail when woken, and can parse the oldest one."
)
_RECENT_READ_SECONDS = 600
# If the unread list is unavailable, a message with this many wakes is assumed to be unread.
_MIN_IGNORED_WAKE_COUNT = 3


class Arrival(NamedTuple):
    """When and where unread mail arrived. `target` is "" if unknown. Instances sort oldest first."""

    at: float
    target: str


def check_unread(state: AgentState, now: float) -> Check:
    unread = state.unread
    if unread is None or not state.is_current(DataSource.UNREAD):
        return _check_repeated_wakes(state, now) or build_unknown_check("inbox", state, DataSource.UNREAD)
    oldest = min(_list_oldest_arrivals(unread), default=Arrival(now, ""))
    is_every_age_known = not unread.has_more and len(unread.oldest_unread_times) >= len(unread.conversations)
    age = format_duration(now - oldest.at)
    if now - oldest.at >= state.old_unread_seconds:
        qualifier = "" if is_every_age_known else "at least "
        evidence = f"{unread.count_label} unread, the oldest in {oldest.target} for {qualifier}{age}."
        return _diagnose_old_mail(state, unread, oldest, evidence, now)
    if any(app.kind == "hinted" for app in unread.apps) or unread.unparsed or not is_every_age_known:
        return Check("inbox", UNKNOWN, f"{unread.count_label} unread. The age of some is not known yet.")
    if unread.count:
        return Check("inbox", OK, f"{unread.count_label} unread (oldest {age}).")
    return Check("inbox", OK, "Nothing is unread.")


def _check_repeated_wakes(state: AgentState, now: float) -> Check | None:
    """Return BROKEN if the bridge is still waking the agent for an old message."""
    local_now = now - state.clock_skew
    for message_id, wakes in get_accepted_wakes(state).items():
        is_old = local_now - wakes.first_at >= state.old_unread_seconds
        is_still_pending = local_now - wakes.last_at < MAX_REWAKE_INTERVAL_SECONDS
        if wakes.attempts >= _MIN_IGNORED_WAKE_COUNT and is_old and is_still_pending:
            evidence = f"It was woken {wakes.attempts} times for message {message_id[:8]}, still unread."
            return Check("inbox", BROKEN, evidence, "woken_not_reading", NOT_READING_FIX)
    return None


def _diagnose_old_mail(
    state: AgentState, unread: UnreadSnapshot, oldest: Arrival, evidence: str, now: float
) -> Check:
    """Select the severity and verdict for mail that is overdue, and append the cause to `evidence`."""
    if message := _find_oldest_overdue_addressed(state, unread, now):
        evidence += f" {message.sender} wrote to the agent in {message.target} {format_age(now, message.at)}."
    elif _is_old_mail_all_chatter(state, unread, now):
        evidence += " None of the old mail is addressed to it."
        fix = "If it should ignore those channels, mute them for it. Otherwise check that it pulls its mail."
        return Check("inbox", WARNING, evidence, "unread_piling_up", fix)
    if wake_source := _find_wake_source(state, oldest.at):
        evidence += f" {wake_source} wakes the agent, but it does not read."
        return Check("inbox", BROKEN, evidence, "woken_not_reading", NOT_READING_FIX)
    fix = (
        "Check that the agent is running, that it pulls and acknowledges its mail, that it can parse the "
        "oldest unread message, and that it has the inbox:receive grant."
    )
    if state.has_bridge_directory and state.bridge is None:
        fix += " No bridge has ever started. If one should, check that raft is on the service's PATH."
    return Check("inbox", BROKEN, evidence, "unread_piling_up", fix)


def _find_wake_source(state: AgentState, since: float) -> str | None:
    """Name what has woken the agent at or after `since`, as the subject of a sentence."""
    if push.has_delivered_since(state, since):
        return "Its webhook"
    if any(wakes.last_at + state.clock_skew >= since for wakes in get_accepted_wakes(state).values()):
        return "The bridge"
    return None


def list_unread_arrivals(state: AgentState, now: float) -> list[Arrival]:
    """Return the arrivals in the last unread snapshot that the agent should act on (not chatter)."""
    unread = state.unread
    if unread is None:
        return []
    arrivals = [Arrival(message.at, message.target) for message in _iter_unread_addressed(state, unread)]
    if not _is_old_mail_all_chatter(state, unread, now):
        arrivals += _list_oldest_arrivals(unread)
    return arrivals


def _list_oldest_arrivals(unread: UnreadSnapshot) -> list[Arrival]:
    """Return the oldest unread item of each conversation and app, where its time is known."""
    candidates = [(unread.get_oldest_unread_time(row), row.target) for row in unread.conversations]
    candidates += [(parse_timestamp(app.first_unread_at), app.target) for app in unread.apps]
    return [Arrival(at, target) for at, target in candidates if at]


def _list_unread_messages(state: AgentState, conversation: Conversation) -> list[ChatMessage]:
    return state.get_incoming_after(conversation.target, conversation.last_read_seq or 0)


def _iter_unread_addressed(state: AgentState, unread: UnreadSnapshot) -> Iterator[ChatMessage]:
    for conversation in unread.conversations:
        yield from (message for message in _list_unread_messages(state, conversation) if message.is_addressed)


def _find_oldest_overdue_addressed(
    state: AgentState, unread: UnreadSnapshot, now: float
) -> ChatMessage | None:
    addressed = _iter_unread_addressed(state, unread)
    overdue = (message for message in addressed if now - message.at >= state.old_unread_seconds)
    return min(overdue, key=get_sort_key, default=None)


def _is_old_mail_all_chatter(state: AgentState, unread: UnreadSnapshot, now: float) -> bool:
    """Return False if the old mail may include an app event, a DM, or a mention that the transcript lacks."""

    def is_old(arrived_at: float | None) -> bool:
        return (arrived_at or now) <= now - state.old_unread_seconds

    if unread.is_lower_bound or any(is_old(parse_timestamp(app.first_unread_at)) for app in unread.apps):
        return False
    for conversation in unread.conversations:
        if not is_old(unread.get_oldest_unread_time(conversation)):
            continue
        mention_count = sum(message.is_mention for message in _list_unread_messages(state, conversation))
        if conversation.target.startswith("dm:") or conversation.mentions > mention_count:
            return False
    return True


def check_held_mail(state: AgentState, now: float) -> Check | None:
    """Return BROKEN if this console has pulled mail that Raft delivers only once."""
    held_mail = state.undeliverable_mail
    if not held_mail:
        return None
    fix = (
        f"Run raft-console inbox peek {held_mail[0].target}, and give the agent what it prints. "
        "Then clear it with inbox pull and inbox ack."
    )
    return Check("held", BROKEN, describe_undeliverable_mail(held_mail), "held_by_console", fix)


def describe_undeliverable_mail(held_mail: Sequence[Mail]) -> str:
    noun = "app event" if all(mail.is_app_event for mail in held_mail) else "item"
    return (
        f"This console pulled {format_count(len(held_mail), noun)} that Raft will not give to the agent. "
        f"The first is {held_mail[0].target}."
    )


def find_consumer_evidence(state: AgentState, now: float) -> list[str]:
    """List the evidence that another program reads this inbox.

    The agent's last-seen time is not evidence, because the console's own calls update it.
    """
    evidence = []
    if state.bridge and state.bridge.is_alive:
        evidence.append(f"its bridge is running, as pid {state.bridge.pid}")
    registration = state.registration
    if registration and registration.enabled and registration.url != state.receiver_url:
        evidence.append("a webhook is registered and enabled")
    if state.last_read_at and now - state.last_read_at < _RECENT_READ_SECONDS:
        evidence.append(f"mail was read {format_age(now, state.last_read_at)}")
    if state.presence and state.presence.state in BUSY_STATES and not get_own_report(state):
        evidence.append(f"it reports {state.presence.state}")
    return evidence
