"""`make soak`, cut down to seconds."""

from tests.soak import console_kills, monkey, week


async def test_kills_lose_no_mail_and_repeat_no_reply(tmp_path):
    counts = await console_kills.run_soak(25, 1, tmp_path)
    assert counts["kills"] >= 25
    assert counts["messages acknowledged"] > 0


async def test_days_of_reconnects_leak_no_resources():
    assert len(await week.run_soak(4, 1, steps_per_day=16)) == 4


async def test_random_input_never_crashes_the_dashboard():
    assert len(await monkey.run_soak(500, 1)) >= 5
