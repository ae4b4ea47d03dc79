"""Connects a console session to a sandbox in the same process. `dev` and the demo both use this."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from raft_console.credentials.credential import Credential
from raft_console.credentials.secret_store import NoKeyringError
from raft_console.errors import RefusedError
from raft_console.sandbox.agent import AgentKey, SandboxAgent
from raft_console.sandbox.server import Sandbox
from raft_console.secret import Secret
from raft_console.session import Session
from raft_console.text import format_duration
lazy from raft_console.tap.captured_call import CapturedCall
lazy from raft_console.tap.exchange_parser import parse_exchanges
lazy from raft_console.tap.relay import serve_relay
lazy from raft_console.tap.upstream import Upstream

_MAX_ADVANCE_SECONDS = 31 * 86_400
# Checked before `int`, which raises ValueError for a very long string.
_MAX_ADVANCE_LENGTH = 9


class DisabledKeyring:
    """Keeps a sandbox's secrets out of the user's keyring. Writes fail, so a generated secret is shown."""

    async def read_secret(self, name: str) -> Secret | None:
        return None

    async def write_secret(self, name: str, secret: Secret) -> None:
        raise NoKeyringError("a sandbox session does not use it")

    async def delete_secret(self, name: str) -> None:
        pass


def build_credential(
    sandbox: Sandbox, agent: SandboxAgent, key: AgentKey, profile_directory: Path | None = None
) -> Credential:
    """Return a credential with `key`, as if it came from a profile that is named after `agent`."""
    return Credential(
        key.token, sandbox.url, "sandbox", (agent.id,), agent.name, profile_directory=profile_directory
    )


def serve_tap(
    sandbox: Sandbox, session: Session, before_call: Callable[[], None] | None = None
) -> AbstractAsyncContextManager[str]:
    """Yield the URL of a relay to `sandbox` that reports each call to `session`, after `before_call`."""

    def on_call(call: CapturedCall) -> None:
        if before_call:
            before_call()
        for exchange in parse_exchanges(call, sandbox.url):
            session.watcher.tap.process_exchange(exchange)

    return serve_relay(Upstream(sandbox.url), on_call, sandbox.clock)


async def advance_clock(sandbox: Sandbox, session: Session, raw_seconds: str) -> str:
    """Advance the clock by `raw_seconds`, as the user typed it. Return the notification to show."""
    seconds = _parse_seconds(raw_seconds)
    await sandbox.scheduler.advance_clock(seconds)
    session.watcher.request_refresh()
    return f"The clock moved on {format_duration(seconds)}."


def _parse_seconds(raw_seconds: str) -> int:
    is_integer = raw_seconds.strip().isdecimal() and len(raw_seconds) <= _MAX_ADVANCE_LENGTH
    if not is_integer or int(raw_seconds) > _MAX_ADVANCE_SECONDS:
        raise RefusedError(
            f"seconds must be an integer from 0 to {_MAX_ADVANCE_SECONDS}, got {raw_seconds!r}."
        )
    return int(raw_seconds)
