"""The store that every watch writes to."""

from typing import get_type_hints

from raft_console.state.agent_state import AgentState, StateFields
from raft_console.state.store import StateStore


def test_state_fields_declares_every_field_of_agent_state():
    assert get_type_hints(StateFields) == get_type_hints(AgentState)


def test_an_update_publishes_both_states_only_if_a_field_changed():
    store = StateStore(AgentState(drafts={"#ops": "draft"}))
    changes = []
    store.state_changes.subscribe(changes.append)
    store.update(drafts={"#ops": "draft"})
    assert changes == []

    store.update(drafts={"#ops": "draft"}, is_confirmed=True)
    [change] = changes
    assert change.current is store.state
    assert change.current.drafts is change.previous.drafts
    assert change.has_changed(lambda state: state.is_confirmed)
    assert not change.has_changed(lambda state: (state.drafts, state.mode))
