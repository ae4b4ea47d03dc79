"""`/push-webhook`: registering, reading and deleting the webhook."""

import pytest

from tests.sandbox.driver import both_presets, format_time, get_status_and_code
from tests.sandbox.receiver import SECRET

pytestmark = both_presets

URL = "https://hooks.example.com/in"
UNREGISTERED = {
    "registered": False,
    "url": None,
    "enabled": False,
    "disabledReason": None,
    "disabledAt": None,
    "lastAttemptAt": None,
    "lastDeliveryAt": None,
    "lastError": None,
    "consecutiveFailures": 0,
    "nextAttemptAt": None,
    "probeStoppedAt": None,
    "recovery": None,
}


async def put_webhook(raft, url=URL, secret=SECRET):
    return await raft.call_api("PUT", "/push-webhook", {"url": url, "secret": secret})


async def test_reading_and_deleting_need_no_registration(raft):
    assert await raft.get_json("/push-webhook") == UNREGISTERED
    response = await raft.call_api("DELETE", "/push-webhook")
    assert response.status_code == 204
    assert response.content == b""


@pytest.mark.parametrize(
    ("raw_url", "normalized_url"),
    [
        (" HTTPS://Hooks.Example.COM:443/a/../in?k=1#frag ", URL + "?k=1"),
        ("https://hooks.example.com:8443/x", "https://hooks.example.com:8443/x"),
        ("https://bücher.example", "https://xn--bcher-kva.example/"),
    ],
)
async def test_the_url_is_stored_in_normal_form_and_the_secret_never_returned(raft, raw_url, normalized_url):
    expected = UNREGISTERED | {
        "registered": True,
        "url": normalized_url,
        "enabled": True,
        "nextAttemptAt": format_time(0),
    }
    assert (await put_webhook(raft, raw_url)).json() == await raft.get_json("/push-webhook") == expected
    await raft.call_api("DELETE", "/push-webhook")
    assert await raft.get_json("/push-webhook") == UNREGISTERED


@pytest.mark.parametrize(
    "url",
    [
        "http://hooks.example.com/",
        "https://u:p@hooks.example.com/",
        "https://a.localhost/",
        "https://10.1.2.3/",
        "https://[::1]/",
        7,
    ],
)
async def test_only_public_https_urls_are_accepted(raft, url):
    assert get_status_and_code(await put_webhook(raft, url)) == (400, "INVALID_URL")


@pytest.mark.parametrize(
    ("body", "code", "has_error_code"),
    [
        ({}, "INVALID_URL", False),
        ({"url": URL}, "INVALID_SECRET", False),
        ({"url": URL, "secret": SECRET, "note": 1}, "INVALID_BODY", True),
        ([], "INVALID_BODY", True),
    ],
)
async def test_the_body_is_checked_before_the_url_and_the_url_before_the_secret(
    raft, body, code, has_error_code
):
    response = await raft.call_api("PUT", "/push-webhook", body)
    assert get_status_and_code(response) == (400, code)
    assert ("errorCode" in response.json()) == has_error_code


@pytest.mark.parametrize(
    "secret",
    [SECRET[:-1], "012345678" * 8, SECRET + "\n", SECRET * 9],
    ids=["short", "low entropy", "newline", "long"],
)
async def test_a_weak_or_malformed_secret_is_rejected(raft, secret):
    assert get_status_and_code(await put_webhook(raft, secret=secret)) == (400, "INVALID_SECRET")


async def test_a_managed_agent_is_rejected_after_its_body_is_checked(raft):
    await raft.call_control("PUT", "/agent", {"external": False})
    assert get_status_and_code(await put_webhook(raft)) == (403, "AGENT_NOT_EXTERNAL")
    assert get_status_and_code(await put_webhook(raft, "nonsense")) == (400, "INVALID_URL")
    assert await raft.get_json("/push-webhook") == UNREGISTERED


async def test_a_hostname_is_blocked_at_delivery_with_no_lookup_and_never_disabled(raft, monkeypatch):
    lookups = []

    def record_lookup(*arguments, **_):
        lookups.append(arguments)
        return []

    monkeypatch.setattr("socket.getaddrinfo", record_lookup)
    assert (await put_webhook(raft)).status_code == 200
    await raft.post_message()
    await raft.advance_clock(680)
    status = await raft.get_json("/push-webhook")
    assert status["lastError"] == "ssrf_blocked"
    assert status["consecutiveFailures"] == 6
    assert status["enabled"] is True
    assert lookups == []
