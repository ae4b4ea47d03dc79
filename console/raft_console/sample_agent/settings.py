"""The schema of agent.toml. docs/agent.md describes each key."""

from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from raft_console.settings import read_toml
from raft_console.system.paths import AppPaths

type _NonNegativeSeconds = Annotated[float, Meta(ge=0, le=3600)]
type _PositiveSeconds = Annotated[float, Meta(gt=0, le=3600)]


class Permission(StrEnum):
    """How the calls to a tool are authorized. The operator decides for ASK, and the reviewer for AUTO."""

    ALLOW = "allow"
    DENY = "deny"
    ASK = "ask"
    AUTO = "auto"


class AgentSettings(Struct, forbid_unknown_fields=True, kw_only=True):
    """The contents of agent.toml. Every key is optional."""

    instructions: str = ""
    think_seconds: _NonNegativeSeconds = 0
    command_seconds: _PositiveSeconds = 60
    max_steps: Annotated[int, Meta(ge=2, le=100)] = field(default=12, name="most_steps")
    max_attempts: Annotated[int, Meta(ge=1, le=10)] = field(default=3, name="most_attempts")
    mid_run: Literal["wait", "merge", "restart"] = "wait"
    burst_seconds: _NonNegativeSeconds = 0.5
    poll_seconds: _PositiveSeconds = 60
    webhook_port: Annotated[int, Meta(ge=0, le=65_535)] | None = None
    # Raft accepts 120 sends a minute.
    send_gap_seconds: _NonNegativeSeconds = 0.6
    tidy_cron: str = "0 3 * * *"
    transcript_characters: Annotated[int, Meta(ge=1000, le=1_000_000)] = 40_000
    reviewer: str = ""
    permissions: dict[str, Permission] = {}


def load_agent_settings(paths: AppPaths) -> AgentSettings:
    """Read agent.toml, or return the defaults if it does not exist."""
    path = paths.config_directory / "agent.toml"
    return read_toml(path, AgentSettings) if path.is_file() else AgentSettings()
