"""`replay`: plays an export in the dashboard, in a Local session that uses the recording's clock."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import click

from raft_console.cli import options
from raft_console.credentials.credential import Credential, validate_server_url
from raft_console.journal.replay import ReplayPlayer
from raft_console.secret import Secret
from raft_console.session import Session
from raft_console.settings import load_settings
from raft_console.system.clock import Clock
from raft_console.system.paths import AppPaths
from raft_console.ui.actions import Action
from raft_console.ui.extra_actions import DirectAction
from raft_console.ui.setup import DashboardSetup
lazy from raft_console.cli import dashboard


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--speed",
    metavar="N",
    type=options.NumberRange(0.1, 65_536),
    default=1.0,
    help="Play N times as fast as it was recorded.",
)
def replay(file: Path, speed: float) -> None:
    """Play an export in the dashboard. Offline."""
    dashboard.run_dashboard(build_replay_setup(AppPaths.for_user(), file, speed))


def build_replay_setup(paths: AppPaths, export_file: Path, speed: float) -> DashboardSetup:
    """Build a setup that plays `export_file` into a temporary journal. It makes no request."""
    player = ReplayPlayer(export_file, speed)
    settings = load_settings(paths)
    credential = Credential(Secret("none"), validate_server_url(player.header.server), export_file.name)

    @asynccontextmanager
    async def open_session(_profile: str | None) -> AsyncIterator[Session]:
        with tempfile.TemporaryDirectory(prefix="raft-replay-") as temporary_directory:
            temporary_paths = AppPaths.under_directory(Path(temporary_directory))
            session = Session(credential, temporary_paths, settings, clock=Clock(player.now), local=True)
            session.store.update(is_replay=True)
            session.identity_watch.set_identity(player.header.agent)
            async with aclosing(session):
                yield session

    async def play_export(session: Session) -> None:
        await player.play_into(session.journal, session.store)
        # The last frame stays on screen until the user quits.
        await asyncio.Event().wait()

    return DashboardSetup(
        paths,
        settings,
        open_session,
        run=play_export,
        get_badge=lambda: _format_badge(player),
        extra_actions=_build_playback_actions(player),
    )


def _format_badge(player: ReplayPlayer) -> str:
    if player.has_ended:
        return "REPLAY ended"
    if player.is_paused:
        return "REPLAY paused"
    return f"REPLAY {player.speed:g}×"


def _build_playback_actions(player: ReplayPlayer) -> list[DirectAction]:
    async def toggle_pause() -> None:
        player.toggle_pause()

    async def increase_speed() -> None:
        player.change_speed(faster=True)

    async def decrease_speed() -> None:
        player.change_speed(faster=False)

    return [
        DirectAction(
            Action("stage.pause", "space", "Pause or resume the replay", footer_label="pause"), toggle_pause
        ),
        DirectAction(Action("stage.faster", ">", "Play faster", footer_label="faster"), increase_speed),
        DirectAction(Action("stage.slower", "<", "Play slower", footer_label="slower"), decrease_speed),
    ]
