"""The agent failures that the demo can simulate. This module is imported before the first frame."""

from enum import StrEnum, auto


class DemoIncident(StrEnum):
    """A simulated failure. The value is the last part of its action's id."""

    BRIDGE_DIED = auto()
    BRIDGE_FATAL = auto()
    WAKES_FAIL = auto()
    WAKES_IGNORED = auto()
    PUSH_DISABLED = auto()
    MAIL_PILES_UP = auto()
    PERMISSION_DENIED = auto()
    AGENT_ERROR = auto()
    NOT_ANSWERING = auto()
    STUCK = auto()
    UNANSWERED = auto()
    HELD_BY_CONSOLE = auto()


INCIDENT_TITLES = frozendict(
    {
        DemoIncident.BRIDGE_DIED: "the bridge died and was not restarted",
        DemoIncident.BRIDGE_FATAL: "one 429 ended the bridge",
        DemoIncident.WAKES_FAIL: "the bridge cannot wake it, as its runtime is down",
        DemoIncident.WAKES_IGNORED: "wake-ups are accepted, but it reads nothing",
        DemoIncident.PUSH_DISABLED: "404s turned its webhook off",
        DemoIncident.MAIL_PILES_UP: "the agent has stopped reading",
        DemoIncident.PERMISSION_DENIED: "its owner took away its grant to read",
        DemoIncident.AGENT_ERROR: "it reports an error",
        DemoIncident.NOT_ANSWERING: "it reads everything and answers nothing",
        DemoIncident.STUCK: "a tool call hangs",
        DemoIncident.UNANSWERED: "it overlooks one question",
        DemoIncident.HELD_BY_CONSOLE: "this console pulled its app event",
    }
)
