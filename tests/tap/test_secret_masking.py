"""A secret that the process can know is masked in all output and in the tap's record."""

import os
import shelve

import pytest

from tests.tap.tap_process import API_PREFIX, create_agent_client, read_all_files, stop_tap

SECRET = "Zq8/vT3+kLm9Xw2rB7nYc5Hd1sFg6JpA0eUi4oVt="
# Escaping does not alter this part of SECRET.
SECRET_FRAGMENT = "kLm9Xw2rB7nYc5Hd1sFg6JpA0eUi4oVt"


async def relay_secret(sandbox, post_message, url):
    post_message("dm:@mei", f"the value is {SECRET}")
    async with create_agent_client(url + API_PREFIX, sandbox.key.token.reveal()) as client:
        response = await client.get("/events?ack=cursor&since=latest")
        await client.get("/search", params={"q": SECRET})
    assert SECRET in response.text


async def assert_masked(process, paths):
    calls, stderr = await stop_tap(process)
    assert "the value is [secret]" in str(calls)
    assert SECRET_FRAGMENT not in f"{calls}{stderr}"
    assert SECRET_FRAGMENT.encode() not in read_all_files(paths.data_directory)


@pytest.fixture
def save_keyring_secret(sandbox, tmp_path):
    os.environ["PYTHON_KEYRING_BACKEND"] = "file_keyring.Working"
    os.environ["TEST_KEYRING"] = str(tmp_path / "keyring")

    def save_keyring_secret():
        with shelve.open(os.environ["TEST_KEYRING"]) as keyring:
            keyring[f"webhook secret of {sandbox.agent.id} on {sandbox.url}"] = SECRET

    return save_keyring_secret


@pytest.mark.parametrize("variable", ["RAFT_WEBHOOK_SECRET", "OPENAI_API_KEY"])
async def test_the_tap_masks_a_secret_from_its_environment(sandbox, post_message, start_tap, paths, variable):
    process, url = await start_tap(**{variable: SECRET})
    await relay_secret(sandbox, post_message, url)
    await assert_masked(process, paths)


async def test_the_tap_masks_the_webhook_secret_from_the_keyring(
    sandbox, post_message, start_tap, paths, run_cli, save_keyring_secret
):
    save_keyring_secret()
    await run_cli("doctor")
    process, url = await start_tap()
    await relay_secret(sandbox, post_message, url)
    await assert_masked(process, paths)


async def test_the_tap_masks_a_webhook_secret_that_it_relayed(sandbox, post_message, start_tap, paths):
    process, url = await start_tap()
    async with create_agent_client(url + API_PREFIX, sandbox.key.token.reveal()) as client:
        await client.put("/push-webhook", json={"url": "http://127.0.0.1:1/", "secret": SECRET})
    await relay_secret(sandbox, post_message, url)
    await assert_masked(process, paths)


async def test_traffic_masks_a_secret_that_the_tap_could_not_know(
    sandbox, post_message, start_tap, run_cli, save_keyring_secret
):
    await run_cli("doctor")
    process, url = await start_tap()
    await relay_secret(sandbox, post_message, url)
    await stop_tap(process)
    save_keyring_secret()
    result = await run_cli("traffic", "--json")
    assert "the value is [secret]" in result.stdout
    assert SECRET_FRAGMENT not in result.stdout


async def test_an_offline_command_masks_secrets_and_not_paths(run_cli, tmp_path):
    password = "correct-horse-battery-staple"
    event = f'{{"{SECRET}": 1, "{password}": 2, "{tmp_path}": 3}}'
    result = await run_cli(
        *("status", "check", "-"),
        stdin=event.encode(),
        RAFT_WEBHOOK_SECRET=SECRET,
        DATABASE_URL=f"postgres://app:{password}@localhost/app",
        SSH_KEY=str(tmp_path),
    )
    assert "ignored fields: [secret], [secret], /" in " ".join(result.stdout.split())
