"""The one-row field in which a developer writes to their agent under `dev`."""

from collections.abc import Callable
from typing import override

from textual import events
from textual.content import Content
from textual.widgets import Input

from raft_console.errors import RefusedError
from raft_console.text import sanitize_line
from raft_console.ui.setup import AgentChat

_HISTORY_STEP_BY_KEY = frozendict(up=1, down=-1)


class ChatBox(Input):
    """Posts its line on Enter and then calls `on_submitted`. Up and Down recall earlier lines."""

    def __init__(self, chat: AgentChat, on_submitted: Callable[[], None]) -> None:
        super().__init__(placeholder=chat.syntax_help, select_on_focus=False, classes="chat")
        self.cursor_blink = False
        self._chat = chat
        self._notify_submitted = on_submitted
        self._history: list[str] = []
        # How many lines back in `_history` the value is. At 0 it is the draft.
        self._history_offset = 0
        self._draft = ""

    def open(self) -> None:
        self.display = True
        self.border_title = "Write to your agent. Enter sends and closes this box"
        self.screen.set_focus(self)

    def on_blur(self) -> None:
        # The field is also blurred when the terminal loses the focus, and then it stays open.
        self.display = self.screen.focused is self

    def on_key(self, event: events.Key) -> None:
        if step := _HISTORY_STEP_BY_KEY.get(event.key):
            event.stop()
            self._move_in_history(step)

    def _move_in_history(self, step: int) -> None:
        if self._history_offset == 0:
            self._draft = self.value
        self._history_offset = min(max(self._history_offset + step, 0), len(self._history))
        self.value = self._history[-self._history_offset] if self._history_offset else self._draft
        self.cursor_position = len(self.value)

    @override
    async def action_submit(self) -> None:
        if line := self.value.strip():
            try:
                self._chat.post_message(line)
            except RefusedError as error:
                self.border_title = Content(sanitize_line(str(error)))
                return
            if not self._history or self._history[-1] != line:
                self._history.append(line)
        self.value = ""
        self._history_offset = 0
        self._notify_submitted()
