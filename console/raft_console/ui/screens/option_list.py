"""The picker's list: Textual's OptionList, drawn like the dashboard's own lists."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast, override

from textual import events
from textual.content import Content
from textual.css.styles import RulesMap
from textual.strip import Strip
from textual.style import Style
from textual.visual import RenderOptions, Visual
from textual.widgets import OptionList, option_list

from raft_console.ui import styled_text
from raft_console.ui.base import BaseConsole
from raft_console.ui.widgets.selection import MARKER_CELLS, mark_selection


class Option(NamedTuple):
    """One item of a picker."""

    label: str
    # Shown at the right edge.
    secondary_text: str = ""
    # These two are shown under the list while the option is highlighted.
    action_id: str = ""
    # The option is dimmed but can still be chosen, so that its action can report the reason.
    disabled_reason: str = ""


class PickerList(OptionList, can_focus=False):
    """Leaves the focus in the search field, and is moved by the dialog's actions. Implements `Scrollable`."""

    def __init__(self) -> None:
        super().__init__(markup=False, compact=True)
        self._listed_options: Sequence[Option] = ()
        # The row that is drawn with the selection marker.
        self._marked_index: int | None = None

    @property
    def page_height(self) -> int:
        return max(self.size.height - 1, 2)

    def move_by(self, line_count: int) -> None:
        if self.highlighted is not None:
            self.highlighted += line_count

    def show_options(self, options: Sequence[Option], highlighted_index: int) -> None:
        self._listed_options = options
        self._marked_index = None
        if options:
            self.set_options(_OptionRow(self, option, is_highlighted=False) for option in options)
            self.highlighted = highlighted_index
        else:
            placeholder = Content.styled("Nothing matches.", "$raft-muted")
            self.set_options([option_list.Option(placeholder, disabled=True)])

    @override
    def watch_highlighted(self, highlighted: int | None) -> None:
        if self._marked_index is not None:
            self._replace_row(self._marked_index, is_highlighted=False)
        self._marked_index = highlighted
        if highlighted is not None:
            self._replace_row(highlighted, is_highlighted=True)
        super().watch_highlighted(highlighted)

    def _replace_row(self, index: int, *, is_highlighted: bool) -> None:
        row = _OptionRow(self, self._listed_options[index], is_highlighted=is_highlighted)
        self.replace_option_prompt_at_index(index, row)

    def on_click(self, event: events.Click) -> None:
        """Highlight on a click and choose on a double click. OptionList would choose on the first."""
        event.prevent_default()
        index = self.scroll_offset.y + event.y
        if 0 <= index < len(self._listed_options):
            self.highlighted = index
            if event.chain > 1:
                self.action_select()


class _OptionRow(Visual):
    """Draws one option through `styled_text`, so that its label is sanitized and is never markup."""

    def __init__(self, owner: PickerList, option: Option, *, is_highlighted: bool) -> None:
        self._owner = owner
        self._option = option
        self._is_highlighted = is_highlighted

    @override
    def get_optimal_width(self, rules: RulesMap, container_width: int) -> int:
        return container_width

    @override
    def get_height(self, rules: RulesMap, width: int) -> int:
        return 1

    @override
    def render_strips(
        self, width: int, height: int | None, style: Style, options: RenderOptions
    ) -> list[Strip]:
        # A blank column separates the text from the scrollbar.
        text_width = width - 1 if self._owner.show_vertical_scrollbar else width
        label = styled_text.build_line((self._option.label, "muted" if self._option.disabled_reason else ""))
        remark = styled_text.build_line((self._option.secondary_text, "muted"))
        row = styled_text.justify_line(label, remark, text_width - MARKER_CELLS)
        (line,) = mark_selection([row], is_selected=self._is_highlighted, has_focus=True)
        theme = cast(BaseConsole, self._owner.app).compiled_theme
        resolve_style = partial(theme.combine_styles, style.rich_style)
        return [Strip(styled_text.build_segments(line, text_width, resolve_style), text_width)]
