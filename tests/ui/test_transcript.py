"""With no key pressed, the screen shows what the agent was asked and what it answered."""

import pytest

from raft_console.cli.commands.replay import build_replay_setup
from tests.support.dashboard_driver import DEFAULT_SIZE, SMALL_SIZE, run_dashboard
from tests.support.polling import wait_until


@pytest.mark.parametrize("size", [DEFAULT_SIZE, SMALL_SIZE, (50, 30)])
async def test_the_transcript_opens_on_the_newest_ask_and_follows_the_next(
    sandbox, post_message, open_dashboard, size
):
    now = sandbox.clock.now()
    first_ask = post_message("#ops", "@scout is staging green?", at=now - 100)
    post_message("#ops", "Green since nine.", "scout", at=now - 91)
    sandbox.mailbox.mark_read(first_ask.channel, first_ask.seq)
    async with open_dashboard(size=size, ready_text="following") as driver:
        await driver.wait_for_text("is staging green?", "✓ read, answered in 9s", "1 of 1 answered")
        second_ask = post_message("dm:@bo", "And the key?", "bo")
        await driver.wait_for_text("Needs an answer", "… unread for")
        sandbox.mailbox.mark_read(second_ask.channel, second_ask.seq)
        await driver.wait_for_text("no answer for")
        post_message("dm:@bo", "Rotated.", "scout")
        await driver.wait_for_text("Rotated.", "2 of 2 answered")


async def test_a_manual_selection_stays_until_escape_resumes_following(post_message, open_dashboard):
    post_message("#a", "@scout first")
    post_message("#b", "@scout second")
    async with open_dashboard(ready_text="following") as driver:
        await driver.press_keys("k")
        post_message("#c", "@scout third")
        await driver.wait_for_text("▸ #a", "esc follow", "third")
        await driver.press_keys("escape")
        await driver.wait_for_text("▸ #c", "following")


async def test_thread_roots_tasks_reactions_and_files_are_shown(sandbox, post_message, open_dashboard):
    root = post_message("#ops", "Release notes are up", "priya")
    task = post_message(
        "#ops", "Rotate the key", task=True, assignee="scout", attachments=[{"filename": "keys.md"}]
    )
    sandbox.claim_task(task)
    thread_ask = post_message(f"#ops:{root.id[:8]}", "@scout have a look")
    sandbox.add_reaction(thread_ask, "👀")
    async with open_dashboard(ready_text="following") as driver:
        await driver.wait_for_text("│ priya: Release notes are up", "👀 1", "answered with a reaction")
        await driver.press_keys("/", *"is:task", "enter")
        await driver.wait_for_text("task #1 · in progress · @scout", "claimed in", "file keys.md")


@pytest.mark.parametrize(
    ("query", "expected_targets"),
    [
        ("is:mention", {"#asked", "#answered"}),
        ("is:dm", {"dm:@mei"}),
        ("is:task", {"#work"}),
        ("is:unanswered !is:dm", {"#asked"}),
        ("noodles", {"#lunch"}),
    ],
)
async def test_the_filter_matches_kinds_and_message_text(
    post_message, open_dashboard, query, expected_targets
):
    post_message("#asked", "@scout?")
    post_message("#answered", "@scout?")
    post_message("#answered", "Yes", "scout")
    post_message("dm:@mei", "Hello?")
    post_message("#work", "Sweep", task=True)
    post_message("#lunch", "noodles")
    post_message("#lunch", "no")
    async with open_dashboard(ready_text="#lunch") as driver:
        await driver.press_keys("/")
        await driver.paste_text(query)
        list_view = driver.app.query_one("#inbox ListView")
        await wait_until(lambda: {item.target for item in list_view.items} == expected_targets)


@pytest.mark.parametrize("has_bodies", [False, True])
async def test_a_replay_shows_message_bodies_only_if_they_were_exported(
    post_message, open_dashboard, run_cli, paths, tmp_path, has_bodies
):
    post_message(content="@scout private question")
    post_message(content="private answer", sender="scout")
    async with open_dashboard() as driver:
        await driver.wait_for_text("private answer")
    export_file = tmp_path / "export.jsonl"
    options = ["--bodies"] if has_bodies else []
    await run_cli("export", export_file, *options)
    setup = build_replay_setup(paths, export_file, 65_536)
    async with run_dashboard(setup, ready_text="answered in 0.") as driver:
        await driver.press_keys("enter")
        assert ("private" in driver.screen) == has_bodies
        assert ("private" in export_file.read_text()) == has_bodies
