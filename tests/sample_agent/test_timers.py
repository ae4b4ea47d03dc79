"""Timers that became due while the agent was down."""


async def test_timers_missed_while_down_fire_once(driver, sandbox):
    await driver.start()
    await driver.send_and_get_reply("remind me in 10 minutes to look")
    await driver.send_and_get_reply("remind me every hour to stretch", "dm:@sam", "sam")
    await driver.wait_until_idle()
    await driver.kill()
    initial_reply_count = len(driver.list_replies("dm:@sam"))
    await driver.advance_clock(5 * 3600)
    await driver.start()
    await driver.wait_until(lambda: driver.list_replies()[1:])
    await driver.wait_until_idle()
    assert driver.list_replies()[1:] == ["Reminder: look"]
    assert driver.list_replies("dm:@sam")[initial_reply_count:] == ["Reminder: stretch"]
    ((due_at,),) = driver.query_rows("SELECT due_at FROM timers")
    await driver.advance_clock(due_at - sandbox.clock.now())
    await driver.wait_until(lambda: len(driver.list_replies("dm:@sam")) == initial_reply_count + 2)


async def test_a_memory_cleanup_that_was_missed_while_down_runs_once(driver):
    await driver.start(tidy_cron="0 3 1 1 *")
    for note in "aba":
        await driver.send_and_get_reply(f"remember that {note}")
    await driver.wait_until_idle()
    await driver.kill()
    await driver.advance_clock(367 * 86_400)
    await driver.start(tidy_cron="0 3 1 1 *")
    await driver.wait_until(lambda: driver.query_rows("SELECT text FROM memory") == [("- a\n- b",)])
    await driver.wait_until_idle()
    assert [run.subject for run in driver.view.get_snapshot().runs].count("(tidy-up)") == 1
