"""No secret reaches an alert hook or an agent under test, by any variable."""

from pathlib import Path

import pytest

from tests.support.processes import read_lines
from tests.support.stub_server import TOKEN

SECRET_VARIABLES = {
    "RAFT_WEBHOOK_SECRET": "hunter2-webhook-signing-secret",
    "COPY_OF_WEBHOOK_SECRET": "hunter2-webhook-signing-secret",
    "RAFT_CHANNEL_TOKEN": "hunter2",
    "SCOUT_AUTHORIZATION": f"Bearer {TOKEN}",
    "SHORT_TOKEN": "sk_agent_hunter2",
}


@pytest.mark.parametrize(
    "arguments",
    [
        ["monitor", "--test", "--exec", "env >environment"],
        ["check", "--", "sh", "-c", "env >environment"],
    ],
    ids=["monitor", "check"],
)
async def test_secrets_are_removed_and_other_variables_kept(run_cli, arguments):
    await run_cli(*arguments, MODEL_API_KEY="a-model-key-that-is-kept", **SECRET_VARIABLES)
    lines = read_lines(Path("environment"))
    assert [line for line in lines if "hunter2" in line or TOKEN in line] == []
    assert "MODEL_API_KEY=a-model-key-that-is-kept" in lines
    assert any(line.startswith("RAFT_CONSOLE_HOME=") for line in lines)
