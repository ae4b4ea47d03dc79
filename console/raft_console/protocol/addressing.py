"""Decides whether a message is addressed to the agent, for every view, the ack rule and the sample agent."""

import re

from msgspec.structs import replace

from raft_console.protocol import json_codec
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Mail

_MARKDOWN_CODE = re.compile(r"```.*?```|`[^`\n]*+`", re.DOTALL)
_TASK_CONVERSATION = re.compile(r":#\d+$")


def is_addressed(mail: Mail, agent: Identity, *, is_in_mentions_list: bool | None = None) -> bool:
    """Whether `mail` is a DM, a mention or a task for `agent`, from someone else.

    See `is_mention` for `is_in_mentions_list`. An app event is not a message, and is never addressed.
    """
    if mail.is_app_event or mail.is_from(agent.agent_id):
        return False
    if mail.target.startswith("dm:") or is_assigned(mail, agent):
        return True
    return is_mention(mail, agent, is_in_mentions_list=is_in_mentions_list)


def is_chatter(mail: Mail, agent: Identity) -> bool:
    """Whether `mail` is safe to clear in bulk: not addressed, not a task, and without the agent's handle."""
    if mail.message is None or mail.is_delivered_once or is_addressed(mail, agent):
        return False
    if mail.message.task_number or _TASK_CONVERSATION.search(mail.target):
        return False
    return not _contains_handle(mail.text, agent.name)


def is_mention(mail: Mail, agent: Identity, *, is_in_mentions_list: bool | None = None) -> bool:
    """Whether Raft flags `mail` as a mention of `agent`, or its text has the handle outside code.

    `is_in_mentions_list` is whether `GET /mentions` lists it, or None if that is unknown. If it is False, a
    plain `@handle` in the text does not count, since it did not notify the agent. `_@handle_` still counts,
    because Raft never parses that form.
    """
    if is_in_mentions_list or is_flagged_as_mention(mail, agent):
        return True
    text_without_code = _MARKDOWN_CODE.sub(" ", mail.text)
    if is_in_mentions_list is False and _contains_plain_handle(text_without_code, agent.name):
        return False
    return _contains_handle(text_without_code, agent.name)


def is_flagged_as_mention(mail: Mail, agent: Identity) -> bool:
    """Whether the message's own fields mark it as a mention, whatever handle its text has.

    `/events` sets `mentioned`. `/history` lists the ids of those mentioned in `mentions`.
    """
    if mail.message is None:
        return False
    if mail.message.mentioned:
        return True
    entries = json_codec.list_or_empty(mail.message.mentions)
    return any(isinstance(entry, dict) and entry.get("id") == agent.agent_id for entry in entries)


def flag_as_mention(mail: Mail) -> Mail:
    """Return a copy of `mail` with `mentioned` set, for a mention that another route has reported."""
    if mail.message is None:
        return mail
    return replace(mail, message=replace(mail.message, mentioned=True))


def is_assigned(mail: Mail, agent: Identity) -> bool:
    """Whether `mail` is a task of `agent`. The id decides, as a handle can change or be a person's too."""
    message = mail.message
    if message is None:
        return False
    if message.task_assignee_id:
        return message.task_assignee_id == agent.agent_id
    return message.task_assignee_name == agent.name


def _contains_plain_handle(text: str, handle: str) -> bool:
    pattern = rf"(?<![A-Za-z0-9_])@{re.escape(handle)}(?![A-Za-z0-9_-])"
    return re.search(pattern, text, re.IGNORECASE) is not None


def _contains_handle(text: str, handle: str) -> bool:
    """Like `_contains_plain_handle`, but also beside Markdown underscores or before a punctuation dash."""
    pattern = rf"(?<![A-Za-z0-9_])_*+@{re.escape(handle)}(?:--|[_-]*+(?![A-Za-z0-9]))"
    return bool(handle) and re.search(pattern, text, re.IGNORECASE) is not None
