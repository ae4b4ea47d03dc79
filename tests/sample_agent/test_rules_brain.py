"""The requests that the built-in brain recognizes, and its replies."""

import re

import pytest


async def test_dms_and_mentions_get_a_reply_with_the_help_text(driver, post_message):
    post_message("#ops", "lunch, anyone?")
    await driver.start()
    assert "plain rules" in await driver.send_and_get_reply("hello")
    assert "is staging green?" in await driver.send_and_get_reply("@scout is staging green?", "#deploys")
    await driver.wait_until_idle()
    assert [len(driver.list_replies(target)) for target in ("dm:@mei", "#deploys", "#ops")] == [1, 1, 0]
    assert driver.view.get_snapshot().runs[-1].steps == ["mei: lunch, anyone?", "nothing to say"]


async def test_only_a_task_that_is_assigned_to_the_agent_gets_a_reply(driver, sandbox):
    sandbox.post_message("#ops", "mei", "Rotate the key", assignee="scout")
    sandbox.post_message("#general", "mei", "Book a room", assignee="sam")
    await driver.start()
    await driver.wait_until_idle()
    assert ["Rotate the key" in text for text in driver.list_replies("#ops")] == [True]
    assert driver.list_replies("#general") == []


async def test_times_are_formatted_in_the_local_time_zone(driver):
    await driver.start()
    for text in ("remind me every Friday at 5pm to stretch", "What is scheduled?"):
        assert re.search(r"on Fri \d\d? [A-Z][a-z]+ at 17:00 \S", await driver.send_and_get_reply(text))


async def test_a_reminder_is_sent_at_its_due_time(driver):
    await driver.start()
    assert "2 min" in await driver.send_and_get_reply("Remind me in 2 minutes to check the canary.")
    await driver.advance_clock(60)
    await driver.wait_until_idle()
    assert len(driver.list_replies()) == 1
    await driver.advance_clock(60)
    await driver.wait_until(lambda: driver.list_replies()[1:] == ["Reminder: check the canary"])


async def test_notes_survive_a_restart_and_are_separate_for_each_sender(driver):
    await driver.start()
    await driver.send_and_get_reply("Remember that the canary lives in eu-2.")
    await driver.kill()
    await driver.start()
    assert "the canary lives in eu-2" in await driver.send_and_get_reply("What do you remember?")
    assert (
        await driver.send_and_get_reply("@scout what do you remember?", "#ops", "sam")
        == "You have told me nothing."
    )


async def test_an_announcement_waits_for_approval(driver, post_message):
    post_message("#general", "morning")
    await driver.start()
    post_message("#ops", "@scout announce the deploy is done in #general")
    (call,) = await driver.wait_until(driver.list_parked)
    assert call.subject == "#ops"
    assert call.tool == "announce"
    assert driver.list_replies("#general") == []
    await driver.view.resolve_call(call.id, approved=True)
    await driver.wait_until_idle()
    assert driver.list_replies("#general") == ["the deploy is done"]
    assert driver.list_replies("#ops") == ["I am announcing that in #general."]


async def test_schedules_can_be_set_listed_and_cancelled(driver):
    await driver.start()
    for text, cron in [
        ("Every 5 minutes, remind me to stretch.", "*/5 * * * *"),
        ("remind me every 60 minutes to stretch", "*/60 * * * *"),
        ("remind me every 24 hours to stretch", "0 */24 * * *"),
        ("remind me every weekday at 9:30 to stretch", "30 9 * * 1-5"),
        ("Remind me to stretch every Friday at 5pm", "0 17 * * fri"),
    ]:
        assert f"“{cron}”" in await driver.send_and_get_reply(text)
    assert await driver.send_and_get_reply("cancel timer 1") == "That timer is cancelled."
    timer_list = await driver.send_and_get_reply("What is scheduled?")
    assert timer_list.count(": stretch") == 4
    assert "Timer 1" not in timer_list


@pytest.mark.parametrize(
    "text",
    [
        "remind me every day at 25:00 to nap",
        "remind me in 999999 days to nap",
        *(f"remind me every {gap} to nap" for gap in ("45 minutes", "90 minutes", "5 hours", "0 hours")),
        "cancel timer 7",
    ],
)
async def test_an_invalid_request_gets_an_error_reply(driver, text):
    await driver.start()
    assert (await driver.send_and_get_reply(text)).startswith("I could not do that.")
    assert driver.query_rows("SELECT * FROM timers") == []


async def test_an_interval_without_a_reminder_request_sets_no_schedule(driver):
    await driver.start()
    assert (await driver.send_and_get_reply("Every minute counts.")).startswith("You said")
    assert driver.query_rows("SELECT * FROM timers") == []


async def test_a_burst_of_requests_gets_one_reply(driver, post_message):
    for text in ("remember that a", "remind me in an hour to b", "hi @sam"):
        post_message("#ops", f"@scout {text}")
    await driver.start()
    await driver.wait_until_idle()
    (reply,) = driver.list_replies("#ops")
    assert reply.split("\n")[:3] == [
        "I will remember that a.",
        "I will remind you in 60 min: b",
        "You said “hi sam”.",
    ]


async def test_another_agent_gets_the_help_text_only_once(driver, post_message):
    await driver.start()
    for _ in range(2):
        message = post_message("dm:@echo", "You said something.", "echo")
        message.author.kind = "agent"
        await driver.wait_until_idle()
    assert len(driver.list_replies("dm:@echo")) == 1
    assert driver.list_outcomes() == ["done", "done"]
