"""One coroutine for each kind of dialog. Each opens its dialog, and returns when that closes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from rich.text import Text

from raft_console.secret import Secret
from raft_console.ui import styled_text
from raft_console.ui.actions import Action, Requirement
from raft_console.ui.backends import TraceBackend
from raft_console.ui.base import BaseConsole
from raft_console.ui.extra_actions import FormField as FormField
from raft_console.ui.glossary import GLOSSARY
from raft_console.ui.screens.confirm import ConfirmDialog
from raft_console.ui.screens.details import DetailsDialog, LiveDetailsDialog
from raft_console.ui.screens.form import FormDialog, FormValidator
from raft_console.ui.screens.option_list import Option as Option
from raft_console.ui.screens.picker import PickerDialog
from raft_console.ui.styled_text import Block, BlockSource
lazy from raft_console.ui import diagnosis_view

_GLOSSARY_LABEL_CELLS = 11


async def confirm_action(
    console: BaseConsole,
    title: str,
    consequence: str,
    confirm_label: str,
    blocks: Sequence[Block] = (),
    *,
    requires_typed_name: bool = False,
    requires_full_scroll: bool = False,
) -> bool:
    """Show a prompt that names the agent, the server and `consequence`, and return whether it was confirmed.

    With `requires_typed_name`, the operator confirms by typing the agent's name. With `requires_full_scroll`,
    the prompt cannot be confirmed until all of `blocks` have been on screen.
    """
    state = console.state
    console.clear_notifications()
    body: list[Block] = [
        styled_text.build_line((state.agent_label, "key")),
        styled_text.build_line(consequence),
    ]
    if blocks:
        body += [styled_text.BLANK, *blocks]
    name_to_type = state.identity.name if requires_typed_name and state.identity else ""
    prompt = ConfirmDialog(title, body, confirm_label, name_to_type, requires_full_scroll)
    is_confirmed = bool(await console.push_screen_wait(prompt))
    if not is_confirmed:
        _report_cancellation(console, title, prompt.cancellation_reason)
    return is_confirmed


def _report_cancellation(console: BaseConsole, title: str, reason: str = "") -> None:
    console.show_notification(f"Cancelled: {title}. {reason}".strip(), "warning" if reason else "information")


async def show_details(console: BaseConsole, title: str, blocks: Sequence[Block], raw_json: str = "") -> None:
    """Show `blocks`, and under them `raw_json`, which is highlighted if it is an object or an array."""
    await console.push_screen_wait(DetailsDialog(title, lambda: blocks, raw_json))


async def show_lazy_details(console: BaseConsole, title: str, source: BlockSource) -> None:
    """Show a long text. `source` is consumed only as far as the dialog is scrolled."""
    await console.push_screen_wait(DetailsDialog(title, source))


async def show_live_details(console: BaseConsole, title: str, source: BlockSource) -> None:
    """Show a text that changes. `source` is called again every second."""
    await console.push_screen_wait(LiveDetailsDialog(title, source))


async def show_secret(console: BaseConsole, secret: Secret) -> None:
    """Show a generated `secret` that no keyring can store. Nothing else ever draws a secret."""
    note = "There is no keyring, so this is the only time that you will see it. Give it to your receiver."
    blocks = [styled_text.build_line(note), styled_text.BLANK, Text(secret.reveal(), end="")]
    await console.push_screen_wait(DetailsDialog("The webhook's secret", lambda: blocks, secret=secret))


async def prompt_fields(
    console: BaseConsole,
    title: str,
    fields: Sequence[FormField],
    note: str = "",
    validate_values: FormValidator | None = None,
) -> list[str] | None:
    """Show a form. Return its values in the order of `fields`, or None if it was cancelled."""
    values = await console.push_screen_wait(FormDialog(title, fields, note, validate_values))
    if values is None:
        _report_cancellation(console, title)
    return values


async def pick_option(
    console: BaseConsole,
    title: str,
    options: Mapping[str, Option] | Sequence[str],
    on_highlight: Callable[[str], None] | None = None,
    note: str = "",
    initial_key: str = "",
) -> str | None:
    """Return the key of the chosen option, or None. In a sequence, each string is both key and label.

    `on_highlight` gets the key of each option that the selection moves to. A `note` replaces the search
    field. `initial_key` is the key of the option to start on.
    """
    if not isinstance(options, Mapping):
        options = {label: Option(label) for label in options}
    return await console.push_screen_wait(PickerDialog(title, options, on_highlight, note, initial_key))


async def show_trace(console: BaseConsole, backend: TraceBackend, message_id: str, target: str) -> None:
    trace = await backend.trace_message(message_id, target)
    await show_details(console, "Trace", list(diagnosis_view.render_trace(trace, console.time_formatter)))


async def show_help(
    console: BaseConsole, title: str, help_text: str, scope: str, shared_scopes: Sequence[str] = ()
) -> None:
    """Show `help_text`, the keys of `scope`, the glossary, and the keys of `shared_scopes`."""
    glossary = [
        styled_text.build_field(term, definition, width=_GLOSSARY_LABEL_CELLS)
        for term, definition in GLOSSARY.items()
    ]
    sections: dict[str, Sequence[Block]] = {
        "Keys here": list(_render_key_table(console.keymap.list_actions(scope))),
        "What the words mean": glossary,
        "Keys everywhere": list(_render_key_table(console.keymap.list_actions(*shared_scopes))),
    }
    blocks: list[Block] = list(styled_text.build_paragraph(help_text))
    for heading, rows in sections.items():
        if rows:
            blocks += [styled_text.BLANK, styled_text.build_line((heading, "strong")), *rows]
    await show_details(console, f"Help: {title}", blocks)


def _render_key_table(actions: Iterable[Action]) -> Iterator[Block]:
    bound_actions = [action for action in actions if action.keys]
    label_width = styled_text.get_max_width(action.keys for action in bound_actions) + 2
    for action in bound_actions:
        requirement = "  (Operate)" if action.requirement is Requirement.OPERATE else ""
        label = styled_text.build_line((action.keys.ljust(label_width), "key"))
        yield styled_text.Field(label, styled_text.build_line(action.title, (requirement, "muted")))
