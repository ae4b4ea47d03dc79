"""Resolving a credential from profiles and the environment, and storing one in the keyring."""

import os
import shutil
import subprocess

import pytest

from raft_console.credentials.profiles import Profiles
from raft_console.errors import RefusedError
from tests.support.bridge_files import write_official_profile
from tests.support.polling import wait_until
from tests.support.stub_server import TOKEN

SERVER_URL = "https://raft.invalid"


def resolve_credential(paths, profile=None, server=None, **environment):
    return Profiles(paths, os.environ | environment).resolve_credential(profile, server)


async def test_precedence_is_named_profile_then_environment_then_only_profile(paths):
    write_official_profile(SERVER_URL, TOKEN, "a1")
    assert (await resolve_credential(paths)).source == "raft CLI profile night"
    assert (await resolve_credential(paths, RAFT_AGENT_CREDENTIAL=TOKEN)).server == "https://api.raft.build"
    assert (
        await resolve_credential(paths, RAFT_AGENT_CREDENTIAL=TOKEN, RAFT_PROFILE="night")
    ).server == SERVER_URL


async def test_token_and_url_are_normalized(paths):
    credential = await resolve_credential(
        paths, RAFT_AGENT_CREDENTIAL=f"  {TOKEN}\r\n", RAFT_SERVER_URL=f" {SERVER_URL}/ "
    )
    assert (credential.token.reveal(), credential.server) == (TOKEN, SERVER_URL)
    assert TOKEN not in repr(credential)


@pytest.mark.parametrize(
    "server", ["http://raft.invalid", "https://user:pw@raft.invalid", "raft.invalid", "ftp://x"]
)
async def test_server_url_must_be_https_or_loopback(paths, server):
    with pytest.raises(RefusedError, match="cannot be used"):
        await resolve_credential(paths, server=server, RAFT_AGENT_CREDENTIAL=TOKEN)


@pytest.mark.parametrize(
    "options",
    [{"profile": "night", "server": "http://127.0.0.1:1"}, {"RAFT_SERVER_URL": "http://127.0.0.1:1"}],
)
async def test_profile_token_is_never_sent_to_another_server(paths, options):
    write_official_profile(SERVER_URL, TOKEN, "a1")
    with pytest.raises(RefusedError, match="never sent to another server"):
        await resolve_credential(paths, **options)


async def test_legacy_home_takes_precedence_as_in_the_official_cli(paths):
    write_official_profile("https://new.invalid", TOKEN, "a1")
    assert (await resolve_credential(paths, "night")).server == "https://new.invalid"
    write_official_profile("https://old.invalid", TOKEN, "a1", root=".slock")
    assert (await resolve_credential(paths, "night")).server == "https://old.invalid"


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"profile": "../night"}, "profile name may have only"),
        ({"profile": "day"}, "no profile named day"),
        ({"RAFT_PROFILE": "a", "SLOCK_PROFILE": "b"}, "differ"),
        ({"RAFT_AGENT_CREDENTIAL": f"{TOKEN}\nX-Evil: 1"}, "not an agent token"),
        ({}, "no credential"),
    ],
)
async def test_invalid_selection_raises_a_specific_error(paths, options, expected_message):
    with pytest.raises(RefusedError, match=expected_message):
        await resolve_credential(paths, **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_profile_saved_on_windows_is_read(paths, encoding):
    path = write_official_profile(SERVER_URL, TOKEN, "a1") / "credential.json"
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert (await resolve_credential(paths)).token.reveal() == TOKEN


async def test_login_without_a_keyring_suggests_alternatives_and_stores_nothing(stub, run_cli, tmp_path):
    result = await run_cli("login", stdin=TOKEN.encode())
    assert result.exit_code == 2
    assert "RAFT_AGENT_CREDENTIAL" in result.stderr
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


@pytest.fixture
async def secret_service(tmp_path):
    """gnome-keyring on a private D-Bus session."""
    if not (shutil.which("gnome-keyring-daemon") and shutil.which("dbus-daemon")):
        pytest.skip("gnome-keyring and dbus are not installed")
    (tmp_path / "user").mkdir()
    del os.environ["PYTHON_KEYRING_BACKEND"]
    with _start_process("dbus-daemon", "--session", "--nofork", "--print-address") as bus:
        os.environ["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().decode().strip()
        with _start_process(
            "gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"
        ) as daemon:
            try:
                daemon.stdin.write(b"a password")
                daemon.stdin.close()
                await wait_until(_has_secret_service)
                yield
            finally:
                daemon.terminate()
                bus.terminate()


def _start_process(*command):
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def _has_secret_service():
    arguments = [
        "--session",
        "--print-reply",
        "--dest=org.freedesktop.DBus",
        "/",
        "org.freedesktop.DBus.ListNames",
    ]
    return b"org.freedesktop.secrets" in subprocess.run(["dbus-send", *arguments], capture_output=True).stdout


async def test_token_and_webhook_secret_are_stored_in_a_real_keyring(
    sandbox, secret_service, run_cli, tmp_path
):
    token = os.environ.pop("RAFT_AGENT_CREDENTIAL")
    login = await run_cli("login", "--json", stdin=f" {token} \r\n".encode("utf-16"))
    assert login.json["name"] == "scout"
    assert (await run_cli("whoami", "--json")).json["agentId"] == sandbox.agent.id
    listing = await run_cli("profiles", "--json")
    assert [profile["source"] for profile in listing.json["profiles"]] == ["keyring"]
    assert "in the keyring" in (await run_cli("webhook", "register", "http://127.0.0.1:9/", "--yes")).stderr
    verification = await run_cli("webhook", "verify", "--signature", "sha256=" + "0" * 64, "--json")
    assert verification.json["finding"] == "mismatched_signature"
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (await run_cli("logout")).exit_code == 0
    assert (await run_cli("whoami")).exit_code == 2
