"""A message that a gateway keeps rejecting becomes a dead letter. An outage never causes that."""

import pytest

from raft_console.client.api import Api
from raft_console.errors import NoResponseError
from raft_console.protocol import api_errors
from tests.sample_agent.brains import echo_events


def build_gateway_error(status):
    """Return the error for an HTML response, such as a gateway sends."""
    return api_errors.build_response_error(status, b"<html>No.</html>", None)


class Firewall:
    """Raises `error`, unless that is None, for each send of the text "blocked"."""

    def __init__(self):
        self.error = build_gateway_error(403)
        self.blocked_count = 0


@pytest.fixture
def firewall(monkeypatch):
    firewall = Firewall()
    send_message = Api.send_message

    async def send_unless_blocked(api, target, content, *arguments, **options):
        if content == "blocked" and firewall.error:
            firewall.blocked_count += 1
            raise firewall.error
        return await send_message(api, target, content, *arguments, **options)

    monkeypatch.setattr(Api, "send_message", send_unless_blocked)
    return firewall


def skip_backoffs_until(driver, condition):
    return driver.fast_forward_until(condition, step_seconds=30)


@pytest.mark.parametrize("approved", [True, False])
async def test_rejections_are_counted_across_restarts_until_the_reply_is_a_dead_letter(
    driver, post_message, firewall, approved
):
    post_message("dm:@mei", "blocked")
    await driver.start(echo_events)
    await skip_backoffs_until(driver, lambda: len(driver.list_progress_texts("trouble", "dm:@mei")) >= 4)
    await driver.kill()
    post_message("dm:@mei", "later")
    await driver.start(echo_events)
    assert await skip_backoffs_until(driver, driver.list_replies) == ["later"]
    assert firewall.blocked_count <= 9
    assert "403" in driver.list_progress_texts("undelivered", "dm:@mei")[0]
    assert driver.get_component("outbox").needs_attention
    (parked_call,) = driver.list_parked()
    assert parked_call.tool == "resend"
    assert "blocked" in parked_call.arguments

    firewall.error = None
    await driver.view.resolve_call(parked_call.id, approved=approved)
    expected_replies = ["later", "blocked"] if approved else ["later"]
    expected_suffix = f"{len(expected_replies)} sent"
    await skip_backoffs_until(
        driver, lambda: driver.get_component("outbox").summary.endswith(expected_suffix)
    )
    assert driver.list_replies() == expected_replies
    assert driver.list_parked() == []
    assert driver.get_component("outbox").needs_attention is False


@pytest.mark.parametrize(
    "error",
    [
        *map(build_gateway_error, (408, 429, 502, 503)),
        api_errors.build_response_error(503, b"{}", None),
        NoResponseError("No route."),
    ],
)
async def test_a_send_is_retried_without_limit_during_an_outage(driver, post_message, firewall, error):
    firewall.error = error
    post_message("dm:@mei", "blocked")
    await driver.start(echo_events)
    await skip_backoffs_until(driver, lambda: firewall.blocked_count > 10)
    firewall.error = None
    assert await skip_backoffs_until(driver, driver.list_replies) == ["blocked"]


@pytest.mark.parametrize("status", [403, 404])
async def test_a_gateway_that_rejects_every_request_is_an_outage(
    driver, post_message, firewall, monkeypatch, status
):
    list_hints = Api.list_hints

    async def list_hints_unless_blocked(api):
        if firewall.blocked_count and firewall.error:
            raise firewall.error
        return await list_hints(api)

    monkeypatch.setattr(Api, "list_hints", list_hints_unless_blocked)
    firewall.error = build_gateway_error(status)
    post_message("dm:@mei", "blocked")
    await driver.start(echo_events)
    await skip_backoffs_until(driver, lambda: firewall.blocked_count > 10)
    firewall.error = None
    assert await skip_backoffs_until(driver, driver.list_replies) == ["blocked"]
