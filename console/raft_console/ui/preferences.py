"""Settings that were chosen in the palette. Each applies until its value in config.toml changes."""

from typing import Literal

from raft_console.protocol import json_codec
from raft_console.system import files
from raft_console.system.paths import AppPaths

type Setting = Literal["theme", "times"]

# The key under which the file stores what config.toml held when each setting was chosen.
_OVERRIDDEN_VALUE_KEYS = frozendict(theme="instead_of", times="times_instead_of")


def _read_preferences(paths: AppPaths) -> dict[str, str]:
    try:
        content = paths.preferences_file.read_bytes()
    except OSError:
        return {}
    return json_codec.parse_or_none(content, dict[str, str]) or {}


def get_candidate_values(paths: AppPaths, setting: Setting, configured_value: str) -> tuple[str, str]:
    """Return the palette's value and `configured_value`, with the more recently changed one first."""
    preferences = _read_preferences(paths)
    chosen_value = preferences.get(setting, configured_value)
    if preferences.get(_OVERRIDDEN_VALUE_KEYS[setting]) == configured_value:
        return chosen_value, configured_value
    return configured_value, chosen_value


def save_preference(paths: AppPaths, setting: Setting, chosen_value: str, configured_value: str) -> None:
    preferences = _read_preferences(paths)
    preferences[setting] = chosen_value
    preferences[_OVERRIDDEN_VALUE_KEYS[setting]] = configured_value
    files.write_private_file(paths.preferences_file, json_codec.dumps(preferences).encode())
