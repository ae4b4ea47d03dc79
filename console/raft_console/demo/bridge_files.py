"""Writes the files that `raft agent bridge` leaves in each bridge incident, for the diagnosis to read."""

import os
import shutil
from functools import partial
from pathlib import Path

from raft_console.demo.incidents import DemoIncident
from raft_console.protocol import json_codec, timestamps
from raft_console.protocol.bridge import WAKE_SCHEMA
from raft_console.protocol.json_codec import Json
from raft_console.protocol.rules import HEARTBEAT_SECONDS
from raft_console.sandbox.scheduler import ScheduledCall
from raft_console.sandbox.server import Sandbox
from raft_console.system import files

# Above the highest pid of any system.
_DEAD_PID = 4_999_999


class BridgeFileWriter:
    """Simulates a bridge by writing its lock file and its log, in a new directory for each incident."""

    def __init__(self, sandbox: Sandbox, profile_directory: Path) -> None:
        self._sandbox = sandbox
        self._directory = profile_directory / "agent-comms-core" / sandbox.agent.id / "default"
        self._next_log_call: ScheduledCall | None = None
        self._incident_count = 0

    def write_incident(self, incident: DemoIncident, message_id: str) -> None:
        """Write the evidence of `incident`. `message_id` is the message that wake events refer to."""
        self._incident_count += 1
        self._directory = self._directory.with_name(f"staged-{self._incident_count}")
        is_bridge_running = incident in (DemoIncident.WAKES_FAIL, DemoIncident.WAKES_IGNORED)
        pid = os.getpid() if is_bridge_running else _DEAD_PID
        files.write_private_file(self._directory / "bridge.lock", json_codec.dumps({"pid": pid}).encode())
        self._log_event({"type": "bridge_process_started", "pid": pid, "mode": "stream"})
        wake_event: Json = {"schema": WAKE_SCHEMA, "messageId": message_id, "outcome": "ok"}
        match incident:
            case DemoIncident.BRIDGE_FATAL:
                self._log_event(
                    {"type": "bridge_fatal", "errorCode": "BRIDGE_WAKE_HINTS_FAILED", "message": "HTTP 429"}
                )
            case DemoIncident.WAKES_FAIL:
                failure_fields = {"outcome": "failed", "failureMeta": {"failureClass": "no_session"}}
                self._log_event_repeatedly(wake_event | failure_fields)
            case DemoIncident.WAKES_IGNORED:
                self._log_event_repeatedly(wake_event)

    def remove_files(self) -> None:
        if self._next_log_call:
            self._next_log_call.cancel()
        shutil.rmtree(self._directory, ignore_errors=True)

    def _log_event_repeatedly(self, event: Json) -> None:
        self._log_event(event)
        self._next_log_call = self._sandbox.scheduler.call_later(
            HEARTBEAT_SECONDS, partial(self._log_event_repeatedly, event)
        )

    def _log_event(self, event: Json) -> None:
        timestamp = timestamps.format_timestamp(self._sandbox.clock.now())
        with (self._directory / "bridge.log").open("a") as log_file:
            print(json_codec.dumps({"ts": timestamp, **event}), file=log_file)
