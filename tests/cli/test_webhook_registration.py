"""`webhook register`, `webhook status` and `webhook unregister`."""

import os
import re

from tests.support.receivers import SECRET

WEBHOOK_URL = "https://hooks.invalid/"


async def test_a_valid_url_and_secret_are_registered_shown_and_removed(sandbox, run_cli):
    os.environ["RAFT_WEBHOOK_SECRET"] = SECRET
    assert (await run_cli("webhook", "register", "http://hooks.invalid/", "--yes")).exit_code == 2
    short_secret_result = await run_cli(
        "webhook", "register", WEBHOOK_URL, "--yes", RAFT_WEBHOOK_SECRET="short"
    )
    assert short_secret_result.exit_code == 2

    result = await run_cli("webhook", "register", "https://Hooks.invalid:443/in", "--yes", "--json")
    assert result.json["url"] == "https://hooks.invalid/in"
    assert SECRET not in result.stdout + result.stderr
    assert "as soon as mail arrives" in (await run_cli("webhook", "status")).stdout
    assert (await run_cli("webhook", "unregister", "--yes", "--json")).json["registered"] is False


async def test_with_no_keyring_a_generated_secret_is_printed_once(sandbox, run_cli):
    result = await run_cli("webhook", "register", WEBHOOK_URL, "--yes", RAFT_WEBHOOK_SECRET="")
    assert len(re.findall("[0-9a-f]{64}", result.stdout + result.stderr)) == 1
