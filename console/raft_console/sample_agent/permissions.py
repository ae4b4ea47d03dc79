"""Permissions: a call is allowed, denied, passed to a reviewer, or parked until the operator decides."""

from collections.abc import Callable

from msgspec import Struct

from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.inbox import Inbox
from raft_console.sample_agent.json_command import JsonCommand
from raft_console.sample_agent.runs import get_decision_source_id
from raft_console.sample_agent.settings import AgentSettings, Permission
from raft_console.sample_agent.store import AgentStore
from raft_console.sample_agent.tools import TOOLS

_MAX_REASON_CHARACTERS = 1000


class _Review(Struct):
    """The JSON object that the reviewer command prints."""

    allow: bool
    reason: str = ""


class Permissions:
    """Applies the permissions of agent.toml to tool calls. Invalid settings raise RefusedError."""

    def __init__(self, store: AgentStore, settings: AgentSettings) -> None:
        self._store = store
        self.permission_by_tool = _resolve_permissions(settings)
        self._reviewer: JsonCommand | None = None
        if settings.reviewer:
            self._reviewer = JsonCommand("reviewer", settings.reviewer, settings.command_seconds)

    async def authorize_call(self, call: Json, build_brain_input: Callable[[], Json]) -> bool:
        """Return True if `call` may be executed, and False if the operator must decide first.

        Raise RefusedError, whose message goes to the brain, if it is denied.
        """
        permission = self.permission_by_tool[call["tool"]]
        if permission is Permission.DENY:
            raise RefusedError("The agent's settings deny this tool.")
        if "approved" in call:
            if not call["approved"]:
                raise RefusedError("The operator denied this call.")
            return True
        if permission is Permission.AUTO and self._reviewer:
            await _require_reviewer_approval(self._reviewer, call, build_brain_input)
        return permission is not Permission.ASK

    def park_call(self, run_id: int, conversation: str, call: Json) -> None:
        """Record that `call` waits for the operator's decision."""
        self._store.execute(
            "INSERT INTO parked VALUES (?, ?, ?, ?, ?)",
            run_id,
            self._store.clock.now(),
            conversation,
            call["tool"],
            json_codec.dumps(call["arguments"]),
        )


def resolve_parked_call(store: AgentStore, run_id: int, *, approved: bool) -> None:
    """Replace a parked call with an inbox event that resumes its run. A second decision is refused."""
    with store.write_transaction_nowait():
        conversation = store.query_scalar("DELETE FROM parked WHERE run = ? RETURNING conversation", run_id)
        if conversation is None:
            raise RefusedError("That call has already been answered.")
        entry = {"type": "answer", "approved": approved}
        Inbox(store).add_event(get_decision_source_id(run_id), conversation, entry, run_id=run_id)


def _resolve_permissions(settings: AgentSettings) -> dict[str, Permission]:
    """Return each tool's configured permission, or else its default."""
    unknown_tools = settings.permissions.keys() - TOOLS.keys()
    if unknown_tools:
        raise RefusedError(
            f"agent.toml: there is no tool {min(unknown_tools)}.", f"The tools are {', '.join(TOOLS)}."
        )
    permissions = {name: tool.default_permission for name, tool in TOOLS.items()} | settings.permissions
    if Permission.AUTO in permissions.values() and not settings.reviewer:
        advice = 'Add reviewer = "COMMAND", or set the tool to allow, deny or ask.'
        raise RefusedError("agent.toml: a tool is set to auto, and there is no reviewer.", advice)
    return permissions


async def _require_reviewer_approval(
    reviewer: JsonCommand, call: Json, build_brain_input: Callable[[], Json]
) -> None:
    try:
        review = await reviewer.run_with_input({"call": call, "run": build_brain_input()}, _Review)
    except ConsoleError as error:
        raise RefusedError(f"The call could not be reviewed. {error}") from None
    if not review.allow:
        reason = review.reason[:_MAX_REASON_CHARACTERS] or "it gave no reason."
        raise RefusedError(f"The reviewer refused: {reason}")
