"""Edits the status draft as a form or as raw JSON, and predicts Raft's response after every change."""

from collections.abc import Iterator
from functools import partial
from typing import Any, override

from rich.text import Text
from textual.app import ComposeResult
lazy from textual.widgets import TextArea

from raft_console.errors import ConsoleError
from raft_console.operate.status_draft import PRESETS, StatusDraft
from raft_console.protocol import json_codec
from raft_console.protocol.activity import BatchRejection, BatchResult
from raft_console.protocol.prediction import Prediction
from raft_console.state.agent_state import AgentState
from raft_console.text import escape_unsafe_json, format_count
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import StatusBackend
from raft_console.ui.pane import Pane
from raft_console.ui.panes.status.form_fields import EVENT_FIELDS, STATUS_FIELD, EventField
from raft_console.ui.styled_text import Block, StyledString
from raft_console.ui.widgets.line_view import LineView
from raft_console.ui.widgets.list_view import ListView
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import dialogs, external_programs, json_view
lazy from raft_console.ui.panes.status import prediction_view, send_prompt
lazy from raft_console.ui.widgets.editor import Editor


class StatusPane(Pane):
    """A form or a JSON editor, above a preview of the request and of Raft's response."""

    NAME = "status"
    HELP_TEXT = """\
Here you can send a status report as the agent: online, thinking, working, error or offline, with a detail \
of up to 200 characters (an emoji counts as two). Nothing is sent until you say so.

The agent's first accepted report changes it for good: from then on, hook events never move its dot.

A report can hold several events. One bad status or detail makes Raft refuse them all. An event with no id \
or time, or with an id used before, is rejected by itself. The newest time wins, and a future time counts \
as now.

"Raft would answer" is predicted from those rules. It says so where the result depends on \
something that Raft does not expose. After sending, the console reads the dot back."""

    def __init__(self, backend: StatusBackend) -> None:
        super().__init__()
        self._backend = backend
        # Shown until a session is connected. It never builds a request, so it needs no timestamps.
        self._placeholder_draft = StatusDraft(lambda _count: [])
        self._form: ListView[EventField] = ListView(lambda field: field.json_key, self._render_form_row)
        self._form.items = EVENT_FIELDS
        self._preview = TextView(self._build_preview, "preview")
        self._preview.border_title = " Raft would answer "
        # Mounted on first use, because a text editor is slow to load.
        self._json_editor: Editor | None = None
        # The parsed request, which can be any JSON value. None if the raw text is not JSON.
        self._request_body: Any = None
        # None until a session is connected.
        self._prediction: Prediction | None = None

    @override
    def compose(self) -> ComposeResult:
        yield self._form
        yield self._preview
        yield self.summary_view

    @property
    def _draft(self) -> StatusDraft:
        return self._backend.get_draft() if self.console.is_connected else self._placeholder_draft

    @property
    def _is_raw(self) -> bool:
        """Whether the draft is being edited as JSON text instead of in the form."""
        return self._draft.raw is not None

    @property
    @override
    def scroller(self) -> LineView:
        return self._preview if self._is_raw else self._form

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.presence, state.reports)

    @override
    def update_content(self) -> None:
        self._request_body = None
        self._prediction = None
        if self.console.is_connected:
            self.set_class(self._is_raw, "-raw")
            try:
                self._request_body = self._draft.build_request()
                self._prediction = self._backend.predict_result(self._request_body)
            except ValueError as error:
                self._prediction = Prediction(BatchRejection("INVALID_JSON", str(error)))
        self._form.redraw()
        self._preview.redraw()
        super().update_content()

    @override
    def get_badge(self) -> StyledString:
        response = self._prediction.batch_outcome if self._prediction else None
        if isinstance(response, BatchRejection):
            return "would be refused", "error"
        if response and response.rejected_count:
            return format_count(response.rejected_count, "problem"), "error"
        return "", "error"

    @override
    def get_footnote(self) -> str:
        if self._is_raw:
            return "raw JSON"
        event_count = len(self._draft.events)
        return f"event {self._draft.index + 1} of {event_count}" if event_count > 1 else ""

    @override
    def build_summary(self) -> Iterator[Text]:
        if self._prediction is None:
            yield styled_text.LOADING
            return
        response = self._prediction.batch_outcome
        is_valid = isinstance(response, BatchResult) and not response.rejected_count
        validity = ("valid", "good") if is_valid else ("not valid", "error")
        status = "raw JSON" if self._is_raw else STATUS_FIELD.get_value(self._draft.event)
        yield styled_text.join_parts([f"to report: {status or 'a hook event'}", validity])

    def _render_form_row(self, field: EventField, width: int) -> list[Text]:
        return [field.render_row(self._draft.event, width)]

    def _build_preview(self) -> Iterator[Block]:
        if self._prediction is None:
            yield styled_text.LOADING
            return
        if self._draft.result:
            yield prediction_view.render_send_result(self._draft.result)
            yield styled_text.BLANK
        yield from prediction_view.render_prediction(self._prediction, self.state.rules, self.console.now())
        if self._request_body is not None:
            yield styled_text.BLANK
            yield styled_text.build_line(("POST /activity", "muted"))
            for line in json_view.render_request(self._request_body):
                yield styled_text.disable_wrapping(line)

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open),
            "pane.copy": ActionHandler(self.do_copy),
            "pane.page_down": ActionHandler(self.do_page_down),
            "pane.page_up": ActionHandler(self.do_page_up),
            "status.send": ActionHandler(self.do_send, self._get_send_disabled_reason),
            "status.preset": ActionHandler(self.do_preset),
            "status.raw": ActionHandler(self.do_raw),
            "status.editor": ActionHandler(self.do_editor),
            "status.add": ActionHandler(self.do_add, self._get_form_disabled_reason),
            "status.remove": ActionHandler(self.do_remove, self._get_form_disabled_reason),
            "status.next_event": ActionHandler(self.do_next_event, self._get_form_disabled_reason),
            "status.previous_event": ActionHandler(self.do_previous_event, self._get_form_disabled_reason),
        }

    def _get_form_disabled_reason(self) -> str:
        return "That is for the form. In raw JSON, edit the text." if self._is_raw else ""

    def _get_send_disabled_reason(self) -> str:
        return "" if isinstance(self._request_body, dict) else "This is not a request that could be sent."

    async def do_open(self) -> None:
        field = self._form.selection or STATUS_FIELD
        if self._json_editor and self._is_raw:
            self.screen.set_focus(self._json_editor)
        elif field.choices:
            await self._pick_field_value(field)
        else:
            value = field.get_value(self._draft.event)
            await self.open_line_input(field.label, value, partial(self._set_field_value, field))

    async def _pick_field_value(self, field: EventField) -> None:
        current_value = field.get_value(self._draft.event)
        # A preset or raw JSON can set a value that is not one of the choices.
        options = {value: dialogs.Option(value or "none") for value in (*field.choices, "", current_value)}
        value = await dialogs.pick_option(
            self.console, field.label.title(), options, initial_key=current_value
        )
        if value is not None and value != current_value:
            self._set_field_value(field, value)

    def _set_field_value(self, field: EventField, value: str) -> None:
        self._draft.set_field(field.json_key, value)
        self.update_content()

    def do_copy(self) -> None:
        self.console.copy_text(json_codec.dumps(self._request_body, indent=2), "the request")

    def do_page_down(self) -> None:
        self._preview.move_by(self._preview.page_height)

    def do_page_up(self) -> None:
        self._preview.move_by(-self._preview.page_height)

    def do_add(self) -> None:
        self._draft.add_event()

    def do_remove(self) -> None:
        self._draft.remove_event()

    def do_next_event(self) -> None:
        self._draft.index = (self._draft.index + 1) % len(self._draft.events)

    def do_previous_event(self) -> None:
        self._draft.index = (self._draft.index - 1) % len(self._draft.events)

    async def do_preset(self) -> None:
        current_name = next((name for name, events in PRESETS.items() if events == self._draft.events), "")
        if name := await dialogs.pick_option(
            self.console, "Presets", list(PRESETS), initial_key=current_name
        ):
            self._draft.load_events(PRESETS[name])

    async def do_raw(self) -> None:
        if self._is_raw:
            self._draft.switch_to_form()
        else:
            await self._show_json_editor(self._draft.switch_to_raw())
            self.screen.set_focus(self._json_editor)

    async def do_editor(self) -> None:
        draft = self._draft
        was_form = draft.raw is None
        text = draft.switch_to_raw() if draft.raw is None else draft.raw
        try:
            edited_text = external_programs.open_editor(self.console, text, ".json")
        except ConsoleError, OSError:
            if was_form:
                draft.switch_to_form()
            raise
        await self._show_json_editor(edited_text)

    async def _show_json_editor(self, text: str) -> None:
        if self._json_editor is None:
            self._json_editor = Editor(soft_wrap=False)
            await self.mount(self._json_editor, before=self._preview)
        normalized_text = text.expandtabs(2).replace("\r\n", "\n")
        self._json_editor.text = self._draft.set_raw(escape_unsafe_json(normalized_text))
        self.add_class("-raw")

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        if not self._is_raw:
            return
        text_area = event.text_area
        text = self._draft.set_raw(text_area.text)
        if text != text_area.text:
            # Renewed ids and times have the same length, so the selection is still valid.
            selection = text_area.selection
            text_area.text = text
            text_area.selection = selection
        self.update_content()

    async def do_send(self) -> None:
        draft = self._draft
        draft.result = None
        # Rebuild the request, so that its generated times are current.
        self.update_content()
        assert self._prediction, "_get_send_disabled_reason must guard this action"
        await send_prompt.confirm_and_send(
            self.console, self._backend, draft, self._request_body, self._prediction
        )
