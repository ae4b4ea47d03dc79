"""Combines the actions' default keys with the [keys] table of config.toml, and rejects conflicts."""

import re
from collections.abc import Iterable, Iterator, Mapping

from textual.binding import Binding
from textual.events import Key
from textual.keys import Keys

from raft_console.errors import RefusedError
from raft_console.ui.actions import DIALOG_ACTIONS, GLOBAL_SCOPES, Action

_KEY_NAMES = frozenset({key.value for key in Keys} | {"space"})
# The scopes that are active in a text field of a pane, and those that are active in a dialog.
_FIELD_SCOPES = frozenset({"field", "reply"})
_MODAL_SCOPES = frozenset(action.scope for action in DIALOG_ACTIONS) - _FIELD_SCOPES
_NON_DASHBOARD_SCOPES = _FIELD_SCOPES | _MODAL_SCOPES
_ACTION_PLACEHOLDER = re.compile("{(?P<action_id>[^{}]*)}")


class Keymap:
    """The actions with their effective keys. `remapped_keys` maps an action id to space-separated keys.

    Raises RefusedError for an unknown action id, an invalid key name, or a key with two meanings.
    """

    def __init__(self, actions: Iterable[Action], remapped_keys: Mapping[str, str]) -> None:
        self.all_actions = {
            action.id: action._replace(keys=remapped_keys.get(action.id, action.keys)) for action in actions
        }
        self._unbind_conflicting_optional_keys(remapped_keys)
        # The dashboard's actions, which the palette lists.
        self.actions = {
            action.id: action
            for action in self.all_actions.values()
            if action.scope not in _NON_DASHBOARD_SCOPES
        }
        self._validate_action_ids(remapped_keys)
        self._actions_by_key: dict[str, list[Action]] = {}
        for action in self.all_actions.values():
            for key in action.keys.split():
                self._bind_key(key, action)

    def _unbind_conflicting_optional_keys(self, remapped_keys: Mapping[str, str]) -> None:
        for action in list(self.all_actions.values()):
            if action.is_key_optional and action.id not in remapped_keys and self._has_key_conflict(action):
                self.all_actions[action.id] = action._replace(keys="", footer_label="")

    def _has_key_conflict(self, action: Action) -> bool:
        return any(
            other is not action
            and action.keys in other.keys.split()
            and _can_be_active_together(action, other)
            for other in self.all_actions.values()
        )

    def _validate_action_ids(self, action_ids: Iterable[str]) -> None:
        for action_id in action_ids:
            # Each command has its own "stage" actions, and all of them share one config.toml.
            if action_id not in self.all_actions and not action_id.startswith("stage."):
                raise RefusedError(
                    f"config.toml, [keys]: there is no action “{action_id}”.",
                    "Press : in the dashboard to see their ids.",
                )

    def _bind_key(self, key: str, action: Action) -> None:
        if len(key) > 1 and key not in _KEY_NAMES:
            advice = "Write one character, or a name such as ctrl+p, space or pagedown."
            raise RefusedError(f"config.toml, [keys]: “{key}” is not a key.", advice)
        bound_actions = self._actions_by_key.setdefault(key, [])
        for other in bound_actions:
            if _can_be_active_together(action, other):
                raise RefusedError(f"config.toml, [keys]: {key} would be both {other.id} and {action.id}.")
        bound_actions.append(action)

    def build_bindings(self) -> Iterator[Binding]:
        """Yield bindings with priority over the focused widget. A text field still gets printable keys."""
        yield Binding("ctrl+c", "quit", priority=True)
        for key, actions in self._actions_by_key.items():
            # Textual reads a comma as a separator of keys.
            binding_key = key.replace(",", "comma")
            for action in actions:
                yield Binding(binding_key, f"perform({action.id!r})", priority=True, id=action.id)

    def get_bound_actions(self, event: Key) -> list[Action]:
        """Return the actions of every scope that are bound to the key of `event`."""
        return self._actions_by_key.get(event.key) or self._actions_by_key.get(event.character or "", [])

    def get_key(self, action_id: str) -> str:
        """Return the key to name on screen for `action_id`, or "(no key)" if it is only in the palette."""
        keys = self.all_actions[action_id].keys.split()
        return keys[0].replace("escape", "esc") if keys else "(no key)"

    def substitute_keys(self, text: str) -> str:
        """Return `text` with each {action id} replaced by that action's key."""
        return _ACTION_PLACEHOLDER.sub(lambda match: self.get_key(match["action_id"]), text)

    def list_actions(self, *scopes: str) -> list[Action]:
        """Return the dashboard's actions that are in one of `scopes`."""
        return [action for action in self.actions.values() if action.scope in scopes]


def _can_be_active_together(first: Action, second: Action) -> bool:
    scopes = {first.scope, second.scope}
    if len(scopes) == 1:
        return True
    if scopes.isdisjoint(_NON_DASHBOARD_SCOPES):
        return not scopes.isdisjoint(GLOBAL_SCOPES)
    return scopes == _FIELD_SCOPES or ("dialog" in scopes and scopes <= _MODAL_SCOPES)
