"""The argument of every route handler."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

from raft_console.protocol.targets import Target
from raft_console.sandbox.agent import AgentKey, SandboxAgent
from raft_console.sandbox.errors import HISTORY_LIMITED_MESSAGE, ApiError, build_contract_error
from raft_console.sandbox.faults import Fault, FaultName
from raft_console.sandbox.mailbox import Mailbox
from raft_console.sandbox.models import Channel
from raft_console.sandbox.requests import LoggedRequest, parse_javascript_number
from raft_console.sandbox.workspace import Workspace


@dataclass
class RouteCall:
    """An authenticated request. The handler records the request's effects in `log_entry`."""

    workspace: Workspace
    mailbox: Mailbox
    key: AgentKey
    headers: Mapping[str, str]
    # The parsed JSON, not yet validated. None if the content type is not JSON.
    body: object
    log_entry: LoggedRequest

    @property
    def agent(self) -> SandboxAgent:
        return self.mailbox.agent

    @property
    def query(self) -> Mapping[str, str]:
        return self.log_entry.query

    @property
    def now(self) -> float:
        return self.workspace.clock.now()

    def find_channel(self, target: Target) -> Channel | None:
        """Return the channel that the calling agent addresses as `target`, if it exists."""
        return self.workspace.find_channel(target, self.agent.name)

    def require_membership(self, channel: Channel, code: str = "channel_membership_required") -> None:
        if not self.agent.has_joined(channel):
            raise ApiError(403, code, "The agent has not joined that channel.")

    def reject_hidden_message(self) -> NoReturn:
        """Count a hit of the plan's history limit, and raise its 404."""
        self.workspace.history_limit_hits += 1
        raise ApiError(404, "HISTORY_LIMITED", HISTORY_LIMITED_MESSAGE)

    def consume_fault(self, name: FaultName) -> Fault | None:
        """Consume an armed fault of `name`, and record it in `log_entry`."""
        fault = self.workspace.faults.consume_fault(name)
        if fault:
            self.log_entry.fault = fault.name
        return fault

    def get_choice(self, name: str, default: str, *alternatives: str) -> str:
        """Return the query parameter `name`, which must be `default` or one of `alternatives`."""
        choices = (default, *alternatives)
        value = self.query.get(name, default)
        if value not in choices:
            raise build_contract_error(name, f"Expected {' or '.join(choices)}.")
        return value

    def get_positive_integer(self, name: str) -> int | None:
        """Return the query parameter `name`, or None if it is absent."""
        if name not in self.query:
            return None
        if not re.fullmatch("0*[1-9][0-9]{0,15}", self.query[name]):
            raise build_contract_error(name, "Expected a positive integer.")
        return int(self.query[name].lstrip("0"))

    def get_limit(self, default: int, maximum: int) -> int:
        """Return the query parameter `limit`, clamped to the range from 1 to `maximum`.

        Zero and non-numeric values mean `default`, so a pull cannot acknowledge without also fetching.
        """
        requested = parse_javascript_number(self.query.get("limit", ""))
        if not requested:
            return default
        return min(max(int(requested), 1), maximum)
