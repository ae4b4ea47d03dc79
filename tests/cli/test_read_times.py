"""The time at which the agent read a message, in `trace` and `answers`, with and without a tap record."""

import json
from typing import NamedTuple

import pytest

from raft_console.journal import tap_record
from raft_console.protocol import timestamps
from raft_console.protocol.call_summaries import summarize_call
from raft_console.protocol.exchanges import Effect, Exchange


class ReadStep(NamedTuple):
    """The "read" step of a trace."""

    happened: bool | None
    at: float | None


@pytest.fixture
def record_pull(sandbox, paths):
    """Appends a `GET /events` that returned `asks` to the tap's record."""

    def record_pull(pulled_at, since, *asks):
        shared_fields = {
            "timestamp": timestamps.format_timestamp(pulled_at),
            "channel_type": "dm",
            "channel_name": "mei",
            "content": "Is it up?",
        }
        reply = {"events": [{"message_id": ask.id, "seq": ask.seq, **shared_fields} for ask in asks]}
        url = f"{sandbox.url}/internal/agent-api/events?ack=cursor&since={since}"
        summary = summarize_call("/events", 200, None, reply)
        exchange = Exchange(
            pulled_at, "GET", url, Effect.CONSUMES, 200, reply=json.dumps(reply), summary=summary
        )
        tap_record.append_exchanges(paths.get_tap_record_file(sandbox.key.token.reveal()), [exchange])

    return record_pull


async def get_read_step(run_cli, *arguments):
    steps = (await run_cli("trace", *arguments, "--json")).json["hops"]
    return next(ReadStep(step["happened"], step["at"]) for step in steps if step["name"] == "read")


async def test_trace_takes_the_read_time_from_the_tap(sandbox, post_message, run_cli, record_pull):
    ask = post_message("dm:@mei")
    pulled_at = sandbox.clock.now()
    record_pull(pulled_at, "latest", ask)
    assert await get_read_step(run_cli, ask.id) == ReadStep(happened=False, at=pulled_at)
    record_pull(pulled_at + 1, ask.seq)
    sandbox.mailbox.mark_read(ask.channel, ask.seq)
    assert await get_read_step(run_cli, ask.id[:8]) == ReadStep(happened=True, at=pulled_at)
    assert await get_read_step(run_cli, ask.id[:8], "--local") == ReadStep(happened=True, at=pulled_at)


async def test_trace_has_no_time_for_an_unobserved_read(sandbox, post_message, run_cli):
    ask = post_message("dm:@mei")
    sandbox.mailbox.mark_read(ask.channel, ask.seq)
    assert await get_read_step(run_cli, ask.id) == ReadStep(happened=True, at=None)


async def test_answers_distinguishes_an_upper_bound_from_an_exact_time(
    sandbox, post_message, run_cli, record_pull
):
    posted_at = sandbox.clock.now() - 10
    ask = post_message("dm:@mei", "Is it up?", at=posted_at)
    sandbox.mailbox.mark_read(ask.channel, ask.seq)
    without_tap = await run_cli("answers")
    assert "read within" in without_tap.stdout
    assert "upper bound" in without_tap.stderr
    record_pull(posted_at + 2.5, "latest", ask)
    with_tap = await run_cli("answers")
    assert "read after 2s" in with_tap.stdout
    assert "upper bound" not in with_tap.stderr
