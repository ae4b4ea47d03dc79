"""Authentication, scopes, grants and body parsing, in the order in which Raft checks them."""

import re

import pytest

from tests.sandbox.driver import API_PREFIX, get_status_and_code

JSON_HEADERS = {"content-type": "application/json"}
READ_SCOPE_PATHS = [
    "/context",
    "/server",
    "/events",
    "/history",
    "/inbox/conversations",
    "/wake-hints",
    "/push-webhook",
    "/search",
    "/messages/0a1b2c3d/resolve",
]


async def test_whoami_needs_no_scope_and_accepts_a_trailing_slash(raft):
    key = await raft.mint_key()
    assert re.fullmatch("sk_agent_[0-9a-f]{64}", key["credential"])
    without_slash = await raft.call_api("GET", "", token=key["credential"])
    with_slash = await raft.call_api("GET", "/", token=key["credential"])
    assert without_slash.json() == with_slash.json()
    assert {
        "agentName": "scout",
        "credentialId": key["credentialId"],
        "scopes": [],
    }.items() <= without_slash.json().items()
    assert without_slash.headers["sec-slock-api-version"] == "1"
    assert without_slash.headers["cache-control"] == "private, no-store"


async def test_context_names_the_agent_and_has_the_sandbox_flag(raft):
    context = await raft.get_json("/context")
    assert context["agent"]["id"] == (await raft.get_json("/"))["agentId"]
    assert context["agent"]["external"] is True
    assert context["sandbox"] is True


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("", None),
        ("bearer {token}", None),
        ("Bearer {token}0", None),
        ("Bearer user-token", "invalid_principal"),
        ("Bearer {control}", "invalid_principal"),
    ],
)
async def test_an_invalid_key_gets_401(raft, header, code):
    header = header.format(token=raft.token, control=raft.sandbox.control_token.reveal())
    response = await raft.http.get(API_PREFIX, headers={"authorization": header})
    assert get_status_and_code(response) == (401, code)
    assert set(response.json()) == ({"error", "code"} if code else {"error"})


async def test_a_revoked_key_is_rejected_as_unknown_and_other_keys_still_work(raft):
    other_key = await raft.mint_key("read")
    await raft.call_control("POST", "/revoke")
    response = await raft.call_api("GET", "/")
    assert response.status_code == 401
    assert response.json() == {"error": "Invalid agent credential"}
    assert (await raft.get_json("/", token=other_key["credential"]))["scopes"] == ["read"]


@pytest.mark.parametrize(("method", "path"), [("GET", "/whoami"), ("POST", "/events"), ("GET", "/threads")])
async def test_an_unknown_route_is_401_before_the_key_is_checked_and_logs_a_warning(raft, method, path):
    response = await raft.call_api(method, path, token="none")
    assert get_status_and_code(response) == (401, "auth_policy_unregistered_path")
    assert (
        f"NOT MODELLED: the sandbox has no {method} {API_PREFIX}{path}"
        in (await raft.get_request_log())[-1]["warning"]
    )


async def test_routes_exist_only_under_the_prefix(raft):
    response = await raft.http.get("/context", headers={"authorization": f"Bearer {raft.token}"})
    assert get_status_and_code(response) == (401, "auth_policy_unregistered_path")


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        *(
            (invalid_body, JSON_HEADERS, (400, "INVALID_JSON"))
            for invalid_body in (b"{", b"null", b"7", b'{"a":NaN}')
        ),
        pytest.param(b"{}".ljust(102_401), JSON_HEADERS, (413, "BODY_TOO_LARGE"), id="over the limit"),
        pytest.param(b"{}".ljust(102_400), JSON_HEADERS, (401, "invalid_principal"), id="at the limit"),
        (b"{}", {"content-type": "application/json; charset=latin1"}, (415, "UNSUPPORTED_CHARSET")),
        (b"{}", {"content-type": "application/json; charset=UTF-8"}, (401, "invalid_principal")),
        (b"{}", JSON_HEADERS | {"content-encoding": "compress"}, (415, "UNSUPPORTED_CONTENT_ENCODING")),
    ],
)
async def test_the_body_is_parsed_before_the_key_is_checked(raft, body, headers, expected):
    response = await raft.call_api("POST", "/activity", content=body, headers=headers, token="x")
    assert get_status_and_code(response) == expected


@pytest.mark.parametrize(
    ("method", "path", "scope"),
    [*(("GET", path, "read") for path in READ_SCOPE_PATHS), ("POST", "/v2/send", "send")],
)
async def test_the_scope_is_checked_before_the_active_capabilities(raft, method, path, scope):
    await raft.call_control(
        "PUT", "/agent", {"deniedGrants": ["message:read", "message:send", "server:read"]}
    )
    narrowed_headers = {"x-slock-agent-active-capabilities": "tasks, knowledge"}
    response = await raft.call_api(
        method, path, token=(await raft.mint_key("tasks"))["credential"], headers=narrowed_headers
    )
    assert get_status_and_code(response) == (403, "capability_not_authorized")
    assert response.json()["requiredCapability"] == scope
    response = await raft.call_api(method, path, headers=narrowed_headers)
    assert get_status_and_code(response) == (501, "unsupported_capability")


@pytest.mark.parametrize(
    ("grant", "method", "path"),
    [
        ("message:read", "GET", "/events"),
        ("message:read", "GET", "/history"),
        ("message:send", "POST", "/send"),
        ("message:read", "GET", "/search"),
        ("message:read", "GET", "/messages/0a1b2c3d/resolve"),
        ("server:read", "GET", "/server"),
    ],
)
async def test_a_missing_grant_is_checked_before_validation_and_has_no_code(raft, grant, method, path):
    await raft.call_control("PUT", "/agent", {"deniedGrants": [grant]})
    response = await raft.call_api(method, path, since="invalid")
    assert get_status_and_code(response) == (403, None)
    assert response.json()["requiredScope"] == grant
    assert response.json()["reason"] == "missing_scope"
    assert await raft.get_hint_seqs() == []


async def test_context_advertises_only_the_scopes_and_features_that_are_served(raft):
    routes = {
        "mentions": ("GET", "/mentions"),
        "reactions": ("POST", "/messages/0a1b2c3d/reactions"),
        "read": ("GET", "/search"),
        "send": ("POST", "/v2/send"),
        "tasks": ("GET", "/tasks"),
    }
    context = await raft.get_json("/context")
    unscoped_token = (await raft.mint_key())["credential"]
    assert context["credential"]["capabilities"] == list(routes)
    assert not any(context["features"].values())
    for scope, route in routes.items():
        assert (await raft.call_api(*route, token=unscoped_token)).json()["requiredCapability"] == scope
