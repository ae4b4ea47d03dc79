"""Exporting what a session recorded, and replaying the export."""

import asyncio
import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from raft_console.cli.commands.replay import build_replay_setup
from raft_console.errors import RefusedError
from raft_console.journal.feed import FeedEntry
from raft_console.journal.replay import ReplayPlayer
from raft_console.state.snapshots import PendingBatch
from raft_console.webhooks.signing import generate_secret
from tests.support.polling import wait_until

MAX_SPEED = 65_536
EXPORT_HEADER = {
    "format": "raft-console-export",
    "version": 1,
    "server": "http://127.0.0.1:9",
    "bodies": False,
    "agent": {"agent_id": "a", "name": "scout"},
}
JSON_VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=4), st.lists, max_leaves=3
)
EXPORT_RECORDS = st.fixed_dictionaries(
    {"feed": st.sampled_from(["hints", "moments", "other"]), "at": st.floats(0, 1e12) | JSON_VALUES},
    optional={
        "kind": st.sampled_from(["hint", "batch", "unread"]),
        "seq": JSON_VALUES,
        "raw": JSON_VALUES.map(json.dumps),
    },
)


class ReplayResult(NamedTuple):
    """What a session holds at the end of a replay."""

    hints: list[FeedEntry]
    batch: PendingBatch | None
    warnings: list[str]


async def run_replay(paths, export_path):
    setup = build_replay_setup(paths, export_path, MAX_SPEED)
    warnings = []
    async with setup.connect(None) as session:
        session.store.warnings.subscribe(warnings.append)
        playback = asyncio.create_task(setup.run(session))
        # `result` raises the error of a playback that has failed.
        await wait_until(
            lambda: setup.get_badge().endswith("ended") or (playback.done() and playback.result())
        )
        playback.cancel()
        session.journal.flush()
        with pytest.raises(RefusedError):
            session.mode_control.hand_back()
        return ReplayResult(list(session.journal.hints.iter_entries()), session.state.batch, warnings)


@pytest.fixture
async def recorded_session(sandbox, post_message, running_session):
    """A session with rows in every feed. All of their confidential text contains the word "private"."""
    session = running_session
    session.mode_control.take_over()
    url = await session.watcher.webhook.start_listening(0)
    await session.registrar.register_webhook(f"{url}private-path?key=private", generate_secret())
    post_message(content="private words")
    sandbox.mailbox.emit_app_event("ci", "private summary", {"private": 1})
    await session.batch_consumer.pull_batch()
    await session.replies.send_reply("#ops", "private answer")
    await wait_until(lambda: session.journal.deliveries.get_oldest() and session.journal.hints.get_oldest())
    session.journal.flush()
    return session


async def test_an_export_has_no_secret_and_has_bodies_only_on_request(sandbox, recorded_session, run_cli):
    default_export = await run_cli("export")
    full_export = await run_cli("export", "--bodies")
    feed_names = {line.get("feed") for line in default_export.json_lines}
    assert feed_names == {None, "hints", "deliveries", "exchanges", "moments"}
    assert "private" not in default_export.stdout
    assert "private words" in full_export.stdout
    for secret in (
        sandbox.key.token.reveal(),
        recorded_session.signing_secret.current_secret.reveal(),
        "private-path",
    ):
        assert secret not in full_export.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_replay_restores_the_recording_in_any_encoding(
    recorded_session, run_cli, paths, tmp_path, encoding
):
    export_path = tmp_path / "export.jsonl"
    assert (await run_cli("export", export_path)).exit_code == 0
    assert (await run_cli("export", export_path)).exit_code == 2
    text_with_truncated_line = export_path.read_text().replace("\n", "\n\n") + '{"cut'
    export_path.write_text(text_with_truncated_line, encoding, newline="\r\n")
    result = await run_replay(paths, export_path)
    assert result.hints == list(recorded_session.journal.hints.iter_entries())
    assert [mail.target for mail in result.batch.mail][1:] == ["#ops"]
    last_line_number = len(export_path.read_text(encoding).splitlines())
    assert len(result.warnings) == 1
    assert f"line {last_line_number} " in result.warnings[0]


@given(st.lists(EXPORT_RECORDS | JSON_VALUES, max_size=5))
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_replay_continues_past_any_invalid_line(paths, tmp_path, records):
    last_record = {"feed": "hints", "at": 1, "kind": "gap", "summary": "the end"}
    export_path = tmp_path / "export.jsonl"
    export_path.write_text("\n".join(map(json.dumps, [EXPORT_HEADER, *records, last_record])))
    result = asyncio.run(run_replay(paths, export_path))
    assert result.hints[-1].summary == "the end"


@pytest.mark.parametrize(
    ("first_line", "expected_message"),
    [("hello", "line 1"), (json.dumps(EXPORT_HEADER | {"version": 2}), "newer release")],
)
def test_a_file_without_a_supported_header_is_refused(tmp_path, first_line, expected_message):
    path = tmp_path / "file"
    path.write_text(first_line)
    with pytest.raises(RefusedError, match=expected_message):
        ReplayPlayer(path)


@pytest.mark.parametrize("speed", ["nan", "0"])
async def test_the_replay_speed_must_be_a_positive_number(run_cli, tmp_path, speed):
    result = await run_cli("replay", tmp_path / "export.jsonl", "--speed", speed)
    assert result.exit_code == 2
    assert "--speed" in result.stderr
