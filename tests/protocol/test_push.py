"""Webhook retry delays, secret validation and URL validation."""

import pytest

from raft_console.protocol import push, timestamps, urls
from raft_console.protocol.rules import PUBLISHED, SOURCE

NOW = timestamps.parse_timestamp("2027-01-05T10:00:00Z")


def list_retry_delays(statuses, rules=SOURCE, retry_after=None):
    """Return the delay after each of the consecutive failures `statuses`. None means disabled."""
    streak = push.FailureStreak()
    delays = []
    for status in statuses:
        streak, delay = push.apply_failure(streak, push.get_delivery_error(status), retry_after, NOW, rules)
        delays.append(delay)
    return delays


def test_both_backoff_schedules_share_one_failure_count():
    assert list_retry_delays([500, 400, 500, 400, 500]) == [5, 900, 60, 3 * 3600, 300]


def test_401_counts_with_404_only_as_published():
    assert list_retry_delays([404, 401, 410], PUBLISHED) == [5, 15, None]
    assert list_retry_delays([404, 404, 401, 410], SOURCE) == [5, 15, 60, 300]


@pytest.mark.parametrize(
    ("header", "expected_delay"),
    [(" 42 ", 42), ("9" * 400, 3600), ("Tue, 05 Jan 2027 10:02:00 GMT", 120), ("Jan 5 2020", 1), ("", 5)],
)
def test_retry_after_is_seconds_or_a_date(header, expected_delay):
    assert list_retry_delays([429], retry_after=header) == [expected_delay]


@pytest.mark.parametrize(
    ("secret", "is_valid"),
    [
        ("0123456789".ljust(64, "0"), True),
        ("0123456789abcdefABCDEF".ljust(63, "0"), False),
        ("!ghijklmnopqrst~".ljust(43, "g"), True),
        ("!ghijklmnopqrst~".ljust(42, "g"), False),
        ("ghijklmnopqrst~".ljust(43, "g"), False),
        ("!ghijklmnopqrst~".ljust(512, "g"), True),
        ("!ghijklmnopqrst~".ljust(513, "g"), False),
        ("!ghijklmnopqrst~".ljust(43, "é"), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_secret_validation_at_its_boundaries(secret, is_valid):
    assert (push.validate_secret(secret) is None) is is_valid


@pytest.mark.parametrize(
    "host",
    ["LOCALHOST.", "2130706433", "0x7f.1", "100.64.0.1", "172.31.0.1", "[::ffff:8.8.8.8]", "[2001:db8::1]"],
)
@pytest.mark.parametrize("allow_loopback", [False, True])
def test_no_notation_of_a_private_host_passes_as_public(host, allow_loopback):
    with pytest.raises(ValueError, match="public addresses"):
        urls.normalize_webhook_url(f"https://{host}/", allow_loopback=allow_loopback)


def test_plain_http_is_allowed_only_to_loopback_and_only_when_enabled():
    assert urls.normalize_webhook_url("http://127.1:81", allow_loopback=True) == "http://127.0.0.1:81/"
    for url, allow_loopback in [("http://127.0.0.1/", False), ("http://127.0.0.1.example.com/", True)]:
        with pytest.raises(ValueError, match="https"):
            urls.normalize_webhook_url(url, allow_loopback=allow_loopback)


def test_a_server_url_is_https_or_loopback():
    assert urls.normalize_server_url("HTTPS://Raft.Example/internal/agent-api/") == "https://raft.example"
    assert urls.normalize_server_url("http://localhost:8080/") == "http://localhost:8080"
    with pytest.raises(ValueError, match="https"):
        urls.normalize_server_url("http://raft.example")
