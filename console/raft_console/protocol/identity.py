"""The identity of the agent that a credential belongs to, and the replies that report it."""

from collections.abc import Sequence

from msgspec import Struct


class Whoami(Struct, rename="camel"):
    """The reply of `GET /`."""

    agent_id: str
    agent_name: str
    server_id: str
    scopes: list[str] = []


class _ContextAgent(Struct):
    """The `agent` object of `Context`."""

    external: bool


class _ContextServer(Struct):
    """The `server` object of `Context`."""

    slug: str


class Context(Struct):
    """The reply of `GET /context`."""

    agent: _ContextAgent
    server: _ContextServer
    # Only this project's sandbox sends this.
    sandbox: bool = False


class Identity(Struct, frozen=True):
    """An agent and its workspace, combined from `Whoami` and `Context`."""

    agent_id: str
    name: str
    server_id: str = ""
    workspace: str = ""
    # None if `GET /context` failed.
    external: bool | None = None
    is_sandbox: bool = False

    def describe_mismatch(self, expected_ids: Sequence[str]) -> str:
        """Return a sentence if `agent_id` differs from any of `expected_ids`, and "" otherwise."""
        differing_ids = (expected_id for expected_id in expected_ids if expected_id != self.agent_id)
        expected_id = next(differing_ids, None)
        if not expected_id:
            return ""
        return f"The token belongs to @{self.name} ({self.agent_id}), but agent {expected_id} was expected."


class RosterEntry(Struct, rename="camel"):
    """An agent in `GET /server`, which gives names and no ids."""

    name: str
    activity: str | None = None
    activity_detail: str | None = None
