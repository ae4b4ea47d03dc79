"""The three modes, and the one allow-list that every request has to pass."""

import re
from collections.abc import Sequence
from typing import Protocol

from raft_console.errors import RefusedError
from raft_console.protocol import rules, timestamps
from raft_console.protocol.exchanges import Effect
from raft_console.protocol.identity import Identity
from raft_console.protocol.modes import Mode

type QueryItems = Sequence[tuple[str, str]]

# Watch may call these routes, and only with `Effect.READS`. For a send, that is a `reconcileOnly` request.
_WATCH_ROUTES = re.compile(
    "GET /(|context|server|wake-hints|wake-hints/stream|inbox/conversations|history|push-webhook)"
    "|GET /(search|mentions|tasks|messages/[^/]+/resolve)|POST /v2/send"
)
_SEARCH_AGE_TOLERANCE_SECONDS = 3600
_TAKE_OVER_ADVICE = "Take over first."


class WrongModeError(RefusedError):
    """The access policy does not allow a request, so it was not sent."""


class Lock(Protocol):
    """The part of `ConsumerLock` that the access policy reads."""

    @property
    def is_held(self) -> bool: ...


class AccessPolicy:
    """Holds the current mode, and decides which requests it allows.

    Operate is entered only through `grant_writes`, so no caller can skip the identity check.
    """

    def __init__(self, expected_agent_ids: Sequence[str], *, local: bool = False) -> None:
        self._expected_agent_ids = expected_agent_ids
        self._mode = Mode.LOCAL if local else Mode.WATCH
        self._consumer_lock: Lock | None = None
        # The agent that the token belongs to. None until Raft has confirmed it.
        self.confirmed_identity: Identity | None = None

    @property
    def mode(self) -> Mode:
        return self._mode

    def require_expected_agent(self) -> Identity:
        """Return the confirmed identity. Raises unless it matches every one of `expected_agent_ids`."""
        identity = self.confirmed_identity
        if identity is None:
            raise WrongModeError("Raft has not yet confirmed whose token this is.")
        if mismatch := identity.describe_mismatch(self._expected_agent_ids):
            raise WrongModeError(
                mismatch,
                "Nothing was changed. Use the right token, or correct the profile or RAFT_EXPECTED_AGENT_ID.",
            )
        return identity

    def grant_writes(self, consumer_lock: Lock | None = None) -> None:
        """Enter Operate. Consuming requests are allowed as well while `consumer_lock` is held."""
        self.require_expected_agent()
        self._mode = Mode.OPERATE
        self._consumer_lock = consumer_lock

    def revoke_grant(self, *, local: bool = False) -> None:
        """Enter Watch, or Local if `local` is true."""
        self._mode = Mode.LOCAL if local else Mode.WATCH
        self._consumer_lock = None

    def require_effect(self, effect: Effect) -> None:
        """Raise `WrongModeError` unless the current mode allows a request that has `effect`."""
        if self._mode is Mode.LOCAL:
            raise WrongModeError("Local mode makes no calls to Raft.", "Switch to Watch to do this.")
        if effect is Effect.READS:
            return
        if self._mode is Mode.WATCH:
            raise WrongModeError(f"That request {effect}, and Watch only reads.", _TAKE_OVER_ADVICE)
        self.require_expected_agent()
        has_lock = self._consumer_lock is not None and self._consumer_lock.is_held
        if effect is Effect.CONSUMES and not has_lock:
            raise WrongModeError(
                "That request consumes mail, which needs the inbox's lock.", _TAKE_OVER_ADVICE
            )

    def authorize_request(
        self, method: str, path: str, query: QueryItems, effect: Effect, now: float
    ) -> None:
        """Raise `WrongModeError` unless the request may be sent."""
        self.require_effect(effect)
        if path == "/search":
            _require_recent_search(query, now)
        if self._mode is Mode.WATCH and not _WATCH_ROUTES.fullmatch(f"{method} {path}"):
            raise WrongModeError(f"Watch does not call {method} {path}.", _TAKE_OVER_ADVICE)


def _require_recent_search(query: QueryItems, now: float) -> None:
    """A search without a recent `after` can raise a counter that the workspace's owner sees."""
    start_times = [timestamps.parse_timestamp(value) or 0 for name, value in query if name == "after"]
    age_seconds = now - min(start_times, default=0)
    if age_seconds > rules.MAX_SEARCH_AGE_SECONDS + _SEARCH_AGE_TOLERANCE_SECONDS:
        raise WrongModeError(
            "A search may go back 29 days at most. The workspace's owner can see older ones."
        )
