"""The dialog for reading something in full."""

from collections.abc import Iterator
from typing import override

from textual.app import ComposeResult

from raft_console.secret import Secret
from raft_console.text import escape_unsafe_json
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.actions import Action
from raft_console.ui.screens.dialog import Dialog
from raft_console.ui.styled_text import Block, BlockSource
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import external_programs, json_view

_LIVE_REFRESH_SECONDS = 1


class DetailsDialog(Dialog[None]):
    """Shows the blocks of `source`, and `raw_json` under them.

    The copy action copies `secret` if it is set, else `raw_json` if it is not empty, else the blocks' text.
    """

    SCOPE = "details"
    KEYS_HINT = "↑ ↓ scroll · {details.copy} copy · {details.pager} pager · {dialog.close} close"

    def __init__(
        self, title: str, source: BlockSource, raw_json: str = "", secret: Secret | None = None
    ) -> None:
        super().__init__(title)
        self._source = source
        self._raw_json = escape_unsafe_json(raw_json)
        self._secret = secret
        self._text_view = TextView(self._render_body, "body", reserved_rows=4)

    def _render_body(self) -> Iterator[Block]:
        has_blocks = False
        for block in self._source():
            has_blocks = True
            yield block
        if self._raw_json:
            if has_blocks:
                yield styled_text.BLANK
            yield from json_view.render_json(self._raw_json)

    @property
    @override
    def scroller(self) -> TextView:
        return self._text_view

    @override
    def compose_contents(self) -> ComposeResult:
        yield self._text_view

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "details.copy": ActionHandler(self.do_copy),
            "details.pager": ActionHandler(self.do_pager),
            "details.dismiss": ActionHandler(self.do_close),
        }

    @override
    def accepts_action(self, action: Action) -> bool:
        # A secret is shown only once, so a stray Enter must not close it.
        if self._secret and action.id == "details.dismiss":
            return False
        return super().accepts_action(action)

    def do_copy(self) -> None:
        if self._secret:
            # `copy_text` would mask it.
            self.app.copy_to_clipboard(self._secret.reveal())
            self.console.show_notification("Copied the secret.")
        elif self._raw_json:
            self.console.copy_text(self._raw_json, "the raw form")
        else:
            self.console.copy_text(styled_text.to_plain_text(self._source()), "the text")

    def do_pager(self) -> None:
        external_programs.open_pager(self.console, styled_text.to_plain_text(self._render_body()))


class LiveDetailsDialog(DetailsDialog):
    """A details dialog that calls its source again every second."""

    def on_mount(self) -> None:
        self.set_interval(_LIVE_REFRESH_SECONDS, self._text_view.fit_height)
