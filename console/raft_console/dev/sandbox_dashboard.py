"""The settings and actions that the dashboards of `dev` and the demo share.

This module is imported before the first frame, so it must not import the sandbox.
"""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from msgspec.structs import replace

from raft_console.dev.fault_presets import FaultPreset
from raft_console.settings import Settings, load_settings
from raft_console.system.paths import AppPaths
from raft_console.ui.actions import Action
from raft_console.ui.extra_actions import DirectAction, ExtraAction, FormAction, FormField


def load_sandbox_settings(paths: AppPaths, rules: str) -> Settings:
    """Return the user's settings, with the preset `rules` and any free port for the webhook receiver."""
    return replace(load_settings(paths), rules=rules, receiver_port=0)


def build_clock_actions(
    title_prefix: str, advance_clock: Callable[[str], Awaitable[str]], *, footer_label: str = ""
) -> list[ExtraAction]:
    """Return an action that advances the clock by a minute, and one that asks for the number of seconds."""
    return [
        DirectAction(
            Action(
                "stage.minute", ">", f"{title_prefix}: move the clock on a minute", footer_label=footer_label
            ),
            partial(advance_clock, "60"),
        ),
        FormAction(
            Action("stage.advance", "", f"{title_prefix}: move the clock on by…"),
            [FormField("seconds", "300")],
            lambda values: advance_clock(*values),
        ),
    ]


def build_fault_actions(
    presets: Mapping[str, FaultPreset], inject_fault: Callable[[FaultPreset], Awaitable[str]]
) -> list[ExtraAction]:
    return [
        DirectAction(
            Action(f"stage.{preset_id}", "", f"Fault: {preset.title}"), partial(inject_fault, preset)
        )
        for preset_id, preset in presets.items()
    ]
