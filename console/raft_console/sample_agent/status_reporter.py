"""Reports the agent's status, which sets its dot. A background task sends, so a run never waits for Raft."""

import asyncio
import uuid
from collections import deque
from typing import Literal, NamedTuple

from raft_console.client.api import Api
from raft_console.client.backoff import Backoff
from raft_console.errors import NoResponseError
from raft_console.protocol import activity, timestamps
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.system.clock import Clock

# A status expires at Raft. This interval is short enough according to both its documentation and its source.
_REPEAT_INTERVAL_SECONDS = 60
_INITIAL_BACKOFF_SECONDS = 1
_MAX_QUEUED_COUNT = 3
# If two reports have the same millisecond, Raft may keep the earlier one.
_MIN_REPORT_GAP_SECONDS = 0.005


class _Status(NamedTuple):
    """The `status` and `detail` of one report."""

    state: str
    detail: str = ""


_ONLINE = _Status("online")
_OFFLINE = _Status("offline")
_RUN_FAILED = _Status("error", "A run failed")


class StatusReporter:
    """Combines the statuses of the active runs into one, and reports its changes in order."""

    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._clock = clock
        self._current_status = _ONLINE
        self._status_by_run_id: dict[int, _Status] = {}
        self._queue = deque([self._current_status], maxlen=_MAX_QUEUED_COUNT)
        self._changed = asyncio.Event()

    def set_run_status(self, run_id: int, state: Literal["thinking", "working"], detail: str = "") -> None:
        """The whole workspace sees `detail`, so it must not name or quote a conversation."""
        self._status_by_run_id[run_id] = _Status(state, detail)
        self._update_status(idle_status=_ONLINE)

    def finish_run(self, run_id: int, *, failed: bool) -> None:
        del self._status_by_run_id[run_id]
        self._update_status(idle_status=_RUN_FAILED if failed else _ONLINE)

    async def run(self, has_pulled_mail: asyncio.Event) -> None:
        """Report until cancelled. Wait for `has_pulled_mail` first, as the first report is irreversible."""
        await has_pulled_mail.wait()
        backoff = Backoff(_INITIAL_BACKOFF_SECONDS, _REPEAT_INTERVAL_SECONDS)
        while True:
            status = self._queue.popleft() if self._queue else self._current_status
            try:
                await self._send_report(status)
            except (RequestRejectedError, NoResponseError) as error:
                await self._clock.sleep(backoff.get_next_delay(error))
                self._queue.clear()
                continue
            backoff.reset()
            if not self._queue:
                self._changed.clear()
                await self._clock.sleep(_REPEAT_INTERVAL_SECONDS, interrupt_event=self._changed)

    async def report_offline(self) -> None:
        await self._send_report(_OFFLINE)

    def _update_status(self, idle_status: _Status) -> None:
        """The status is working if any run is working, and `idle_status` only if no run is active."""
        run_statuses = self._status_by_run_id.values()
        new_status = max(run_statuses, key=lambda status: status.state == "working", default=idle_status)
        if new_status != self._current_status:
            self._current_status = new_status
            self._queue.append(new_status)
            self._changed.set()

    async def _send_report(self, status: _Status) -> None:
        await asyncio.sleep(_MIN_REPORT_GAP_SECONDS)
        event = {
            "eventId": f"agent-{uuid.uuid4()}",
            "occurredAt": timestamps.format_timestamp(self._clock.now()),
            "status": status.state,
            "detail": status.detail,
        }
        await self._api.report_activity(activity.build_envelope([event]))
