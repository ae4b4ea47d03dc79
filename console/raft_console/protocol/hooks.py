"""Maps each hook event to the status that it sets. Hooks have no effect after an agent's first report."""

import re
from typing import NamedTuple


class Status(NamedTuple):
    """One of `activity.STATES`, with its detail text."""

    state: str
    detail: str = ""


_FIXED_STATUSES = frozendict(
    SessionStart=Status("online"),
    UserPromptSubmit=Status("working", "Message received"),
    PostToolBatch=Status("working", "Tool batch complete"),
    Stop=Status("online"),
    SessionEnd=Status("offline", "Session ended"),
)
TOOL_HOOKS = ("PreToolUse", "PostToolUse", "PostToolUseFailure")
SUBAGENT_HOOKS = ("SubagentStart", "SubagentStop", *TOOL_HOOKS, "BridgeFatal")
HOOKS = (*TOOL_HOOKS, *_FIXED_STATUSES, "BridgeFatal")

_TOOL_LABELS = frozendict(
    Bash="Running command",
    bash="Running command",
    shell="Running command",
    Agent="Starting sub-agent",
    Task="Starting sub-agent",
    Read="Reading file",
    Write="Writing file",
    Edit="Editing file",
    Glob="Searching files",
    Grep="Searching code",
    WebFetch="Fetching web",
    WebSearch="Searching web",
    TodoWrite="Updating tasks",
)
_STOP_LABELS = frozendict({"by owner": "Stopped by owner", "agent deleted": "Stopped: agent deleted"})
_MAX_TOOL_NAME_LENGTH = 20


def get_owner_stop_status(hook: str, error_class: str) -> Status | None:
    """Return the status of a deliberate stop. It is not an error, and overrides the event's own `status`."""
    if hook == "BridgeFatal" and error_class.startswith("stopped:"):
        stop_reason = error_class.removeprefix("stopped:").strip()
        return Status("online", _STOP_LABELS.get(stop_reason, "Stopped"))
    return None


def get_hook_status(hook: str, tool_name: str, error_class: str) -> Status:
    """Return the status that `hook`, which is one of HOOKS, sets."""
    if hook in TOOL_HOOKS:
        return Status("working", _get_tool_label(tool_name or "tool") + "…")
    if hook == "BridgeFatal":
        error_status = Status("error", f"Bridge fatal: {error_class or hook}")
        return get_owner_stop_status(hook, error_class) or error_status
    return _FIXED_STATUSES[hook]


def can_hook_produce(state: str, detail: str) -> bool:
    """Whether some hook event results in this status. If none does, a status report set it."""
    if Status(state, detail) in _FIXED_STATUSES.values():
        return True
    match state:
        case "working":
            # Every tool's detail ends in an ellipsis, even if the tool is missing from _TOOL_LABELS.
            return detail.endswith("…") or not detail
        case "online" | "offline":
            return detail.startswith("Stopped") or not detail
        case _:
            return state != "thinking"


def _get_tool_label(tool_name: str) -> str:
    if tool_name in _TOOL_LABELS:
        return _TOOL_LABELS[tool_name]
    short_name = re.sub(r"^mcp__.+?__", "", tool_name)
    if len(short_name) > _MAX_TOOL_NAME_LENGTH:
        return f"Using {short_name[:_MAX_TOOL_NAME_LENGTH]}…"
    return f"Using {short_name}"
