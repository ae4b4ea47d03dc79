"""The path of every file and directory that the console stores."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
lazy import hashlib

import platformdirs

_APP_NAME = "raft-console"
_DIGEST_LENGTH = 24


@dataclass(frozen=True)
class AppPaths:
    """The configuration and data directories, and the layout of the files in them."""

    config_directory: Path
    data_directory: Path

    @classmethod
    def for_user(cls) -> AppPaths:
        """Use RAFT_CONSOLE_HOME if it is set, and otherwise the platform's per-user directories."""
        if directory := os.environ.get("RAFT_CONSOLE_HOME"):
            return cls.under_directory(Path(directory))
        return cls(
            platformdirs.user_config_path(_APP_NAME, appauthor=False),
            platformdirs.user_data_path(_APP_NAME, appauthor=False),
        )

    @classmethod
    def under_directory(cls, directory: Path) -> AppPaths:
        return cls(directory / "config", directory / "data")

    @property
    def settings_file(self) -> Path:
        return self.config_directory / "config.toml"

    @property
    def themes_directory(self) -> Path:
        return self.config_directory / "themes"

    @property
    def preferences_file(self) -> Path:
        return self.data_directory / "choices.json"

    @property
    def profiles_directory(self) -> Path:
        return self.data_directory / "profiles"

    def get_identity_file(self, server: str, token: str) -> Path:
        return self.data_directory / "identities" / f"{_compute_digest(server, token)}.json"

    @property
    def debug_log_file(self) -> Path:
        return self.data_directory / "debug.log"

    def get_journal_file(self, server_id: str, agent_id: str) -> Path:
        return self.data_directory / "journals" / f"agent-{_compute_digest(server_id, agent_id)}.sqlite"

    def get_legacy_journal_file(self, server: str, agent_id: str) -> Path:
        """Return release 0.1's path, keyed by URL. It is still used until the server's id is known."""
        return self.data_directory / "journals" / f"{_compute_digest(server, agent_id)}.sqlite"

    def list_legacy_journal_files(self) -> list[Path]:
        return sorted((self.data_directory / "journals").glob("[0-9a-f]" * _DIGEST_LENGTH + ".sqlite"))

    @property
    def taps_directory(self) -> Path:
        return self.data_directory / "taps"

    def get_tap_record_file(self, token: str) -> Path:
        return self.taps_directory / f"{_compute_digest(token)}.jsonl"

    def get_tap_index_directory(self, agent_id: str) -> Path:
        """Return the directory that has an empty file named after each of the agent's tap records."""
        return self.taps_directory / f"agent-{_compute_digest(agent_id)}"

    def get_monitor_state_file(self, patterns: Iterable[str]) -> Path:
        return self.data_directory / "monitors" / f"{_compute_digest(*sorted(set(patterns)))}.json"

    def get_send_lock_file(self, key: str) -> Path:
        return self.data_directory / "locks" / f"send-{_compute_digest(key)}.lock"

    def get_legacy_agent_directory(self, server: str, agent_id: str) -> Path:
        """Return the sample agent's directory in earlier releases, keyed by URL."""
        return self.data_directory / "agents" / _compute_digest(server, agent_id)

    def get_agent_directory(self, server_id: str, agent_id: str) -> Path:
        """Return the sample agent's directory, keyed by Raft's ids."""
        return self.data_directory / "agents" / _compute_digest("ids", server_id, agent_id)

    def get_consumer_lock_file(self, server_id: str, agent_id: str) -> Path:
        """The lock is keyed by Raft's ids, because one server can have several URLs."""
        return self.data_directory / "locks" / f"{_compute_digest(server_id, agent_id)}.lock"


def _compute_digest(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:_DIGEST_LENGTH]
