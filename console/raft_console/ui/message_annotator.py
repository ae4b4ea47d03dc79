"""What the transcript draws around a message's body: its byline, and the annotations above and below."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from raft_console.protocol.chat import ChatMessage
from raft_console.text import truncate_text
from raft_console.ui import styled_text
from raft_console.ui.base import BaseConsole
from raft_console.ui.styled_text import Block
lazy from raft_console.asks.matcher import Ask, describe_progress, find_asks
lazy from raft_console.ui import tap_annotations

_MAX_THREAD_ROOT_CHARACTERS = 300


class MessageAnnotator:
    """Renders the annotations of the `messages` of one conversation. Each `index` is into `messages`."""

    def __init__(
        self, console: BaseConsole, target: str, messages: Sequence[ChatMessage], first_unread_id: str
    ) -> None:
        self._console = console
        self._target = target
        self._messages = messages
        self._first_unread_id = first_unread_id
        asks = find_asks(console.state.transcript)
        self._ask_by_message_id = {ask.message.id: ask for ask in asks if ask.message.target == target}

    def render_byline(self, index: int) -> Text:
        message = self._messages[index]
        time = self._console.time_formatter.format_short(message.at).strip()
        sender_style_name = "key" if message.is_own else "strong"
        return styled_text.build_line((message.sender, sender_style_name), (f"  {time}", "muted"))

    def render_above(self, index: int, width: int) -> Iterator[Block]:
        """Yield a separator or the thread's root, and the divider above the first unread message."""
        if index > 0:
            yield styled_text.BLANK
        elif root_text := self._get_thread_root_text():
            excerpt = truncate_text(" ".join(root_text.split()), _MAX_THREAD_ROOT_CHARACTERS)
            yield styled_text.build_marked_field("│", "border", (excerpt, "muted"))
            yield styled_text.BLANK
        if self._messages[index].id == self._first_unread_id:
            divider = " not read by the agent yet ".center(width, "─")
            yield styled_text.disable_wrapping(styled_text.build_line((divider, "warning")))

    def _get_thread_root_text(self) -> str:
        """Return the text of the message that started this thread or task, or "" if there is none."""
        parent_target, _, thread_id = self._target.rpartition(":")
        for message in self._console.state.get_messages(parent_target):
            if message.id.startswith(thread_id) or f"#{message.task_number}" == thread_id:
                return f"{message.sender}: {message.text}"
        return next((message.root_text for message in self._messages if message.root_text), "").strip()

    def render_below(self, index: int) -> Iterator[Block]:
        """Yield the message's task, its reactions, the progress of its ask, and any failed sends."""
        console = self._console
        message = self._messages[index]
        if message.task_number:
            yield _render_task(message)
        if message.reactions:
            reactions = "  ".join(f"{reaction.emoji} {reaction.count}" for reaction in message.reactions)
            yield styled_text.build_line((reactions, "muted"))
        failed_sends = tap_annotations.render_failed_sends(
            console.state, self._messages, index, console.time_formatter
        )
        ask = self._ask_by_message_id.get(message.id)
        if ask is None:
            yield from failed_sends
        elif ask.answered_by:
            # The failed sends came before the one that answered.
            yield from failed_sends
            yield from self._render_progress(ask)
        else:
            yield from self._render_progress(ask)
            yield from failed_sends

    def _render_progress(self, ask: Ask) -> Iterator[Block]:
        console = self._console
        now = console.now()
        mark, style_name = _get_progress_mark(ask, now, console.state.answer_within_seconds)
        yield styled_text.build_marked_field(mark, style_name, (describe_progress(ask, now), style_name))
        yield from tap_annotations.render_exact_times(console.state, ask, console.time_formatter)


def _get_progress_mark(ask: Ask, now: float, answer_within_seconds: float) -> styled_text.StyledString:
    if ask.answered_by:
        return "✓", "good"
    if ask.is_overdue(now, answer_within_seconds):
        return "▲", "warning"
    return "…", "muted"


def _render_task(message: ChatMessage) -> Text:
    status = message.task_status.replace("_", " ")
    assignee = f"@{message.task_assignee}" if message.task_assignee else ""
    return styled_text.join_parts(
        [(f"task #{message.task_number}", "accent"), (status, "muted"), (assignee, "muted")]
    )
