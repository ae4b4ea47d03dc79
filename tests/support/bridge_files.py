"""A profile of the official CLI, with the files that its bridge writes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from raft_console.protocol import timestamps


def write_official_profile(url, token, agent_id, name="night", root=".raft"):
    profile_directory = Path(os.environ["HOME"], root, "profiles", name)
    profile_directory.mkdir(parents=True)
    credential_file = {
        "schemaVersion": 1,
        "serverUrl": url + "/",
        "agentId": agent_id,
        "agentName": "scout",
        "apiKey": token,
    }
    (profile_directory / "credential.json").write_text(json.dumps(credential_file, indent=2))
    return profile_directory


def get_dead_pid():
    with subprocess.Popen([sys.executable, "-c", ""]) as process:
        return process.pid


def build_wake_event(message_id, failure=None):
    event = {"schema": "slock-external-agent-wake-event.v1", "messageId": message_id, "outcome": "ok"}
    if failure:
        event |= {"outcome": "failed", "failureMeta": {"failureClass": failure}}
    return event


class BridgeFiles:
    """Writes the lock file and the log of one `raft agent bridge`."""

    def __init__(self, profile, agent_id):
        self.directory = profile / "agent-comms-core" / agent_id / "default"
        self.path = self.directory / "bridge.log"

    def write_lock(self, pid):
        self.directory.mkdir(parents=True, exist_ok=True)
        (self.directory / "bridge.lock").write_text(
            json.dumps({"pid": pid, "createdAt": timestamps.format_timestamp(time.time())})
        )

    def log_event(self, event, age_seconds=0):
        timestamp = timestamps.format_timestamp(time.time() - age_seconds)
        self.append_text(json.dumps({"ts": timestamp, **event}) + "\n")

    def append_text(self, text):
        self.directory.mkdir(parents=True, exist_ok=True)
        with self.path.open("a") as file:
            file.write(text)
