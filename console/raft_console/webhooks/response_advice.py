"""Advice for the owner of a webhook receiver, based on its response to a notice."""

from raft_console.protocol import push
from raft_console.webhooks.notice_sender import DeliveryResult

_NO_ROUTE_ADVICE = "Nothing takes a POST at that path. Check the URL against the receiver's routes."
_INVALID_BODY_ADVICE = "It does not accept the notice's fields. Compare what it expects with a real notice."
_NO_UPSTREAM_ADVICE = (
    "A proxy or tunnel got no answer from the receiver behind it. Check that the receiver is running."
)
_ADVICE_BY_STATUS = frozendict(
    {
        400: _INVALID_BODY_ADVICE,
        401: "Check the path and the secret, and that the HMAC is over the raw bytes.",
        403: "Check the secret, and that no login, CSRF check or firewall guards this path.",
        404: _NO_ROUTE_ADVICE,
        405: _NO_ROUTE_ADVICE,
        408: "It gave up waiting for the request. Check that it reads the body once, up to Content-Length.",
        409: "It reports a conflict. Notices can repeat, so answer 2xx even to one that it has seen before.",
        410: _NO_ROUTE_ADVICE,
        413: "It finds the body too large. Raise its limit on the size of a request.",
        415: "It does not take the content type. Accept application/json.",
        422: _INVALID_BODY_ADVICE,
        429: "It is limiting requests. Notices come in bursts, so exempt this path or raise the limit.",
        500: "The receiver's own code failed. Look for the error in its reply or its log.",
        501: "The server does not handle POST. Check that the URL leads to the receiver.",
        502: _NO_UPSTREAM_ADVICE,
        503: "It says that it is unavailable. Check whether it is starting, overloaded or missing a service.",
        504: _NO_UPSTREAM_ADVICE,
    }
)
_PLACEHOLDER_ID_ADVICE = (
    "The agent's id is not known, so recipientAgentId held a placeholder. If the receiver checks that"
    " field, this is the likely cause: set RAFT_EXPECTED_AGENT_ID."
)


def is_rejection(result: DeliveryResult) -> bool:
    """Return whether the status is a 4xx other than 408 and 429, which do not depend on the notice."""
    return 400 <= (result.status or 0) < 500 and result.status not in (408, 429)


def get_failure_advice(result: DeliveryResult) -> str:
    """Return advice for a failed delivery, from its status or error code alone."""
    if result.error == "timeout":
        return (
            f"No answer came in {push.DELIVERY_TIMEOUT_SECONDS} s. Answer 2xx first, "
            "and do the work afterwards."
        )
    if result.error == "tls_error":
        return result.advice
    if result.status is None:
        return f"Is the receiver running at that address? {result.advice}"
    if result.status < 400:
        destination = f" to {result.location}" if result.location else ""
        return f"It redirects{destination}, and Raft follows no redirect. Use the receiver's final URL."
    summary = "The receiver failed." if result.status >= 500 else "The receiver refused the notice."
    return _ADVICE_BY_STATUS.get(result.status, f"{summary} Look for the reason in its reply or its log.")


def get_valid_notice_advice(
    valid: DeliveryResult, forged: DeliveryResult, *, has_placeholder_id: bool
) -> str:
    """Return advice for a failure of the valid notice, using the response to a forged one as evidence.

    If the forged notice gets a different status, the receiver has verified the valid one's signature.
    `has_placeholder_id` is true if the notices did not name the real agent as their recipient.
    """
    advice = get_failure_advice(valid)
    is_verified = forged.status in (400, 401, 403) and forged.status != valid.status
    if is_verified and valid.status is None and valid.error != "timeout":
        advice = "It dropped the connection, so it may have crashed. Look for the error in its log."
    elif is_verified and is_rejection(valid):
        evidence = "A forged notice gets another status, so the path and the secret are right."
        advice = f"{evidence} {_INVALID_BODY_ADVICE}"
    elif valid.status == 400:
        advice = f"{_ADVICE_BY_STATUS[401]} Then compare the fields that it expects with a real notice."
    # A check of the recipient may be an assertion, which shows as a 500.
    may_check_recipient = valid.status == 500 or (is_rejection(valid) and valid.status not in (405, 413, 415))
    return f"{advice} {_PLACEHOLDER_ID_ADVICE}" if has_placeholder_id and may_check_recipient else advice
