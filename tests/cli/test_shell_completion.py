"""Tab completion in a shell."""

import pytest

from tests.support.bridge_files import write_official_profile
from tests.support.stub_server import TOKEN


@pytest.mark.parametrize(
    ("partial_arguments", "expected_completion"),
    [("do", "doctor"), ("check --only back", "backlog"), ("doctor --profile n", "night")],
)
async def test_commands_scenarios_and_profiles_are_completed(run_cli, partial_arguments, expected_completion):
    write_official_profile("http://127.0.0.1:9", TOKEN, "an-agent")
    result = await run_cli(
        _RAFT_CONSOLE_COMPLETE="bash_complete",
        COMP_WORDS=f"raft-console {partial_arguments}",
        COMP_CWORD=str(len(partial_arguments.split())),
    )
    assert result.stdout == f"plain,{expected_completion}\n"
