"""The lines above the panes: the header, the verdict and the tabs."""

from collections.abc import Iterator, Mapping
from typing import override

from rich.text import Text

from raft_console.diagnosis.presence import get_served_dot, is_kept_online_by_console, is_status_ambiguous
from raft_console.protocol.modes import Mode
from raft_console.protocol.stream_state import STALE_SECONDS, StreamPhase
from raft_console.state.agent_state import AgentState, DataSource
from raft_console.text import format_duration
from raft_console.ui import styled_text
from raft_console.ui.actions import PANES
from raft_console.ui.base import BaseConsole
from raft_console.ui.pane import Pane
from raft_console.ui.styled_text import Part, StyledString
from raft_console.ui.widgets.bar import BarItem, justify_items
from raft_console.ui.widgets.text_view import TextView
lazy from raft_console.ui import diagnosis_view

# From this width, the header has room for the stream's status.
WIDE_LAYOUT_COLUMNS = 130
# From this width, it has room for the clock.
_MEDIUM_LAYOUT_COLUMNS = 100
_MIN_NAMED_TABS_COLUMNS = 80
_MAX_NAME_CHARACTERS = 24
# The header uses the first of these that fits.
_ONLINE_NOTES = ("console keeps it Online", "keeps it Online", "")
_STYLE_NAME_BY_MODE = frozendict({Mode.LOCAL: "muted", Mode.WATCH: "good", Mode.OPERATE: "warning"})
_STYLE_NAME_BY_PHASE = frozendict(
    {StreamPhase.RETRYING: "error", StreamPhase.REJECTED: "error", StreamPhase.POLLING: "warning"}
)


def render_stream_status(state: AgentState, now: float) -> Text:
    if state.stream is None:
        return styled_text.BLANK
    phase = state.stream.state.phase
    if phase is not StreamPhase.LIVE or state.stream_active_at is None:
        return styled_text.build_line((f"stream {phase}", _STYLE_NAME_BY_PHASE.get(phase, "muted")))
    silent_seconds = now - state.stream_active_at
    if silent_seconds >= STALE_SECONDS:
        return styled_text.build_line((f"stream stale · silent {format_duration(silent_seconds)}", "error"))
    return styled_text.build_line((f"stream live · heartbeat {format_duration(silent_seconds)}", "muted"))


def render_header(console: BaseConsole, width: int) -> list[BarItem]:
    if not console.is_connected:
        title = styled_text.build_line(("raft-console", "strong"))
        return justify_items([BarItem(title)], [BarItem(_render_clock(console))], width)
    state = console.state
    _, _, host = state.server.partition("://")
    mode_and_agent = _render_mode_and_agent(state, host, console.setup.get_badge())
    # Without a workspace name, `mode_and_agent` already has the host.
    host_suffix = f" · {host}" if state.identity and state.identity.workspace else ""
    left = [
        BarItem(mode_and_agent, "app.take_over"),
        BarItem(styled_text.build_line((f"  {state.credential_source}", "muted"))),
        BarItem(styled_text.build_line((host_suffix, "muted"))),
    ]
    # The mode and the agent's name matter more than the note.
    for online_note in _ONLINE_NOTES:
        right = _render_header_status(console, width, online_note)
        if mode_and_agent.cell_len + right.cell_len <= width:
            break
    return justify_items(left, [BarItem(right)], width)


def _render_clock(console: BaseConsole) -> Text:
    return styled_text.build_line((console.time_formatter.format_clock(), "muted"))


def _render_mode_and_agent(state: AgentState, host: str, badge: str) -> Text:
    if identity := state.identity:
        name = identity.name[:_MAX_NAME_CHARACTERS]
        workspace = identity.workspace[:_MAX_NAME_CHARACTERS] or host
        agent = styled_text.build_line((f"@{name}", "key"), (" on ", "muted"), workspace)
    else:
        agent = styled_text.build_line(("connecting", "key"), (" to ", "muted"), host)
    mode_badge = format_badge(state.mode.upper(), _STYLE_NAME_BY_MODE[state.mode])
    return styled_text.join_parts([mode_badge, format_badge(badge, "accent"), agent], " ")


def format_badge(label: str, style_name: str) -> StyledString:
    """Return `label` padded and in reverse video. An empty `label` stays empty."""
    return f" {label} " if label else "", f"{style_name} badge"


def _render_header_status(console: BaseConsole, width: int, online_note: str) -> Text:
    state = console.state
    now = console.now()
    parts: list[Part]
    if width >= WIDE_LAYOUT_COLUMNS:
        # At this width the verdict line has the note.
        parts = [_render_dot(state, now), render_stream_status(state, now)]
    else:
        parts = [_render_online_note(state, now, online_note), _render_dot(state, now)]
    separator = "  "
    if width >= _MEDIUM_LAYOUT_COLUMNS:
        parts.append(_render_clock(console))
        separator = "   "
    return styled_text.build_line("  ", styled_text.join_parts(parts, separator))


def _render_dot(state: AgentState, now: float) -> Text:
    dot = get_served_dot(state, now)
    if dot is None:
        return styled_text.BLANK
    return styled_text.UNKNOWN_DOT if is_status_ambiguous(state) else styled_text.render_dot(dot.state)


def _render_online_note(state: AgentState, now: float, note: str) -> Text:
    """Return `note` if the console's own calls keep the agent Online, and an empty line otherwise."""
    # An agent that reported offline shows as offline, however recently it was seen.
    is_offline = state.presence and state.presence.state == "offline" and not is_status_ambiguous(state)
    if is_offline or not (state.is_confirmed and is_kept_online_by_console(state, now)):
        return styled_text.BLANK
    # During a fault the note is a warning, because the Online dot makes the agent look healthy.
    has_fault = state.diagnosis and state.diagnosis.is_fault
    return styled_text.build_line((note, "warning" if has_fault else "muted"))


def render_stopped_notice(console: BaseConsole) -> Text | None:
    """Return a notice if the agent under `dev` has stopped. Raft would show that only much later."""
    if console.setup.chat is None:
        return None
    process_state, style_name = console.setup.chat.get_process_state()
    if style_name not in ("error", "warning"):
        return None
    mark = "✗" if style_name == "error" else "▲"
    advice = console.keymap.substitute_keys("{stage.agent} restarts it, and {show.agent} shows its output.")
    message = f"Your agent {process_state.replace('killed', 'was killed')}. {advice}"
    return styled_text.build_line((f"{mark} not running", f"{style_name} strong"), "  ", message)


class VerdictLine(TextView):
    """The verdict and its evidence. It wraps and is never truncated. A click opens the diagnosis."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(lambda: (), "verdict")

    @override
    def iter_wrapped_lines(self, width: int) -> Iterator[Text]:
        if stopped_notice := render_stopped_notice(self.console):
            yield from self.wrap_blocks([stopped_notice], width)
            return
        state = self.console.state
        diagnosis = state.diagnosis
        if diagnosis is None or (diagnosis.verdict == "unknown" and _is_awaiting_first_data(state)):
            yield styled_text.LOADING
            return
        evidence = (diagnosis.evidence, "" if diagnosis.is_fault else "muted")
        text = styled_text.build_line(diagnosis_view.format_verdict(diagnosis), "  ", evidence)
        hint = self._render_hint(width)
        first_line, *other_lines = self.wrap_blocks([text], width - hint.cell_len - 1)
        yield styled_text.justify_line(first_line, hint, width)
        yield from other_lines

    def _render_hint(self, width: int) -> Text:
        console = self.console
        online_note = styled_text.BLANK
        if width >= WIDE_LAYOUT_COLUMNS:
            online_note = _render_online_note(console.state, console.now(), " this console keeps it Online ")
        label = "diagnose" if width >= _MEDIUM_LAYOUT_COLUMNS else "why"
        key_hint = styled_text.build_key_hint(console.keymap.get_key("app.diagnose"), label)
        return styled_text.build_line(online_note, " ", key_hint)

    def on_click(self) -> None:
        self.app.call_later(self.console.perform_action, "app.diagnose")


def _is_awaiting_first_data(state: AgentState) -> bool:
    return not (state.mode is Mode.LOCAL or state.failures or DataSource.TRANSCRIPT in state.fresh_sources)


def render_tabs(panes: Mapping[str, Pane], current_pane: Pane, width: int) -> list[BarItem]:
    """Return a tab for each of `PANES`. A drawer that has never been opened is missing from `panes`."""
    tabs = []
    for number, name in enumerate(PANES, 1):
        is_current = name == current_pane.NAME
        label = f"{number} {name.title()}" if is_current or width >= _MIN_NAMED_TABS_COLUMNS else str(number)
        indicator = _get_tab_indicator(panes[name]) if name in panes else ""
        text = styled_text.build_line((f" {label} ", "muted"), indicator)
        if is_current:
            text = styled_text.build_line((text.plain, "accent badge"))
        tabs.append(BarItem(text, f"show.{name}"))
    return tabs


def _get_tab_indicator(pane: Pane) -> Part:
    """Return the pane's count, or else "!" if its badge reports a problem."""
    badge_text, style_name = pane.get_badge()
    if count := pane.get_tab_count():
        return f"({count}) ", style_name
    if badge_text and style_name in ("warning", "error"):
        return "! ", style_name
    return ""
