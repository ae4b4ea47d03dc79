"""Secrets whose registration is unconfirmed stay in the keyring, and refused ones do not."""

from contextlib import aclosing

import pytest

from raft_console.credentials.credential import Credential
from raft_console.errors import NoResponseError, RefusedError
from raft_console.protocol.api_errors import RequestRejectedError
from raft_console.secret import Secret
from raft_console.session import Session
from raft_console.settings import Settings
from raft_console.webhooks.signing import generate_secret
from tests.support import stub_server

WEBHOOK_URL = "https://hooks.invalid/in"
REGISTERED = stub_server.build_response({"registered": True, "url": WEBHOOK_URL, "enabled": True})
REJECTED = stub_server.build_response({"code": "INVALID_URL", "error": "no"}, 400)
LOST_REPLY = b""


class MemoryKeyring(dict):
    """A `SecretStore` whose entries a test can read as a dict."""

    async def read_secret(self, name):
        return Secret(self[name]) if name in self else None

    async def write_secret(self, name, secret):
        self[name] = secret.reveal()

    async def delete_secret(self, name):
        del self[name]


@pytest.fixture
def keyring():
    return MemoryKeyring()


@pytest.fixture
async def registered_session(stub, paths, keyring):
    credential = Credential(Secret(stub_server.TOKEN), stub.url, "a test")
    async with aclosing(Session(credential, paths, Settings(), keyring=keyring)) as session:
        await session.watcher.confirm_identity()
        session.mode_control.allow_writes()
        stub.routes["/push-webhook"] = [REGISTERED]
        await session.registrar.register_webhook(WEBHOOK_URL, generate_secret())
        yield session


async def test_a_generated_secret_that_raft_rejects_is_removed(stub, keyring, registered_session):
    expected_entries = dict(keyring)
    stub.routes["/push-webhook"] = [REJECTED]
    secret, is_in_keyring = await registered_session.registrar.generate_secret(show_secret=None)
    assert is_in_keyring
    with pytest.raises(RequestRejectedError):
        await registered_session.registrar.register_webhook(WEBHOOK_URL, secret)
    assert keyring == expected_entries


async def test_no_unconfirmed_secret_is_ever_overwritten(stub, keyring, registered_session):
    registrar = registered_session.registrar
    confirmed_entries = dict(keyring)
    unconfirmed_secrets = [generate_secret() for _ in range(8)]
    stub.routes["/push-webhook"] = [LOST_REPLY]
    for secret in unconfirmed_secrets:
        with pytest.raises(NoResponseError):
            await registrar.register_webhook(WEBHOOK_URL, secret)
    with pytest.raises(RefusedError, match="has not confirmed the last 8 registrations"):
        await registrar.register_webhook(WEBHOOK_URL, generate_secret())
    assert {secret.reveal() for secret in unconfirmed_secrets} < set(keyring.values())

    stub.routes["/push-webhook"] = [REGISTERED]
    await registrar.register_webhook(
        WEBHOOK_URL, await registered_session.signing_secret.load_current_secret()
    )
    assert keyring == confirmed_entries
