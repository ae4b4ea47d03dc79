"""The files in acec435/ were written by that release, and must load without loss."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

from raft_console.cli.commands.replay import build_replay_setup
from raft_console.cli.dashboard import build_live_setup
from tests.released.pending_send import deliver_pending_send
from tests.support.dashboard_driver import run_dashboard

FIXTURE_DIRECTORY = Path(__file__).with_name("acec435")
# The values that the files were written with.
ORIGINAL_SERVER_URL = "http://127.0.0.1:41465"
PENDING_SEND_IDEMPOTENCY_KEY = "bb5a6160-d447-4745-af55-4461fb50ef28"


def install_fixture(name, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(FIXTURE_DIRECTORY / name, path)


def compute_legacy_name(url, agent_id):
    """Return the digest that this release used as the name of an agent's files."""
    return hashlib.sha256(ascii((url, agent_id)).encode()).hexdigest()[:24]


@pytest.fixture
def released_settings(paths):
    install_fixture("config.toml", paths.settings_file)


@pytest.mark.parametrize("has_url_changed", [False, True])
async def test_a_journal_keeps_its_history_batch_draft_and_pending_send(
    sandbox, post_message, paths, run_cli, released_settings, has_url_changed
):
    name = compute_legacy_name(ORIGINAL_SERVER_URL if has_url_changed else sandbox.url, sandbox.agent.id)
    install_fixture("journal.sqlite", paths.data_directory / "journals" / f"{name}.sqlite")
    channel = post_message().channel
    await deliver_pending_send(sandbox, PENDING_SEND_IDEMPOTENCY_KEY)

    result = await run_cli("inbox", "reply", "#ops", "Deploy done", "--yes", "--json")
    assert result.json["state"] == "committed"
    assert [post.content for post in channel.posts] == ["hello", "Deploy done"]
    assert "build 88 failed" in (await run_cli("inbox", "list")).stdout
    _header, *record_lines = (FIXTURE_DIRECTORY / "export.jsonl").read_text().splitlines()
    expected = [json.loads(line) for line in record_lines]
    exported = (await run_cli("export", "--bodies")).json_lines[1:]
    assert {(row["feed"], row["at"]) for row in expected} <= {(row["feed"], row["at"]) for row in exported}
    async with run_dashboard(build_live_setup(paths, None, None)) as driver:
        await driver.press_keys("W")
        await driver.confirm_prompt()
        await driver.wait_for_text("is staging green?", "draft")
        assert driver.session.state.drafts == {"#ops": "half a thought"}


async def test_an_export_plays_to_its_end(paths):
    setup = build_replay_setup(paths, FIXTURE_DIRECTORY / "export.jsonl", 1024)
    async with run_dashboard(setup, ready_text="ended") as driver:
        await driver.wait_for_text("is staging green?", "build 88 failed")
        assert "broken" not in driver.screen


async def test_an_agent_store_keeps_its_memory_timers_and_runs(sandbox, paths):
    agent_directory = paths.data_directory / "agents" / compute_legacy_name(sandbox.url, sandbox.agent.id)
    install_fixture("agent.sqlite", agent_directory / "agent.sqlite")
    async with run_dashboard(build_live_setup(paths, None, None)) as driver:
        await driver.press_keys("7")
        await driver.wait_for_text("1 file, 2 transcripts", "1 set", "2 sent", "canary is in eu-2")


async def test_the_config_theme_and_profile_still_apply(sandbox, paths, run_cli, released_settings):
    install_fixture("mine.toml", paths.themes_directory / "mine.toml")
    install_fixture("choices.json", paths.preferences_file)
    install_fixture("profile.json", paths.profiles_directory / "scout.json")
    profiles = (await run_cli("profiles", "--json")).json["profiles"]
    assert [(profile["name"], profile["server"]) for profile in profiles] == [("scout", ORIGINAL_SERVER_URL)]
    async with run_dashboard(build_live_setup(paths, None, None)) as driver:
        assert driver.app.theme == "mine"
        assert driver.app.keymap.get_key("inbox.pull") == "p"
