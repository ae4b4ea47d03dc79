"""The fixtures that several CLI test modules use."""

import os
from typing import NamedTuple

import pytest

from tests.support.bridge_files import BridgeFiles, write_official_profile


class DoctorReport(NamedTuple):
    """The verdict of `doctor`, and its evidence and fix as one string."""

    verdict: str
    explanation: str


@pytest.fixture
def profile_directory(sandbox):
    """A profile of Raft's own CLI for the sandbox's agent, which the environment selects."""
    os.environ["RAFT_PROFILE"] = "night"
    return write_official_profile(sandbox.url, sandbox.key.token.reveal(), sandbox.agent.id)


@pytest.fixture
def bridge(sandbox, profile_directory):
    return BridgeFiles(profile_directory, sandbox.agent.id)


@pytest.fixture
def working_keyring(tmp_path):
    os.environ["PYTHON_KEYRING_BACKEND"] = "file_keyring.Working"
    os.environ["TEST_KEYRING"] = str(tmp_path / "keyring")


@pytest.fixture
def run_doctor(sandbox, run_cli):
    """Runs `doctor`, and asserts that it only reads and that it exits 0 only for a healthy agent."""

    async def run_doctor(*arguments, **environment):
        earlier_request_count = len(sandbox.api.log)
        result = await run_cli("doctor", "--json", *arguments, **environment)
        requests = list(sandbox.api.log)[earlier_request_count:]
        assert [request for request in requests if request.effect != "reads"] == []
        if "--local" in arguments:
            assert requests == []
        report = result.json
        assert (result.exit_code == 0) == (report["verdict"] == "healthy")
        return DoctorReport(report["verdict"], f"{report['evidence']} {report['fix']}")

    return run_doctor


@pytest.fixture
def post_old_mention(sandbox, post_message):
    """Posts a mention that is older than the default threshold of 300 seconds."""

    def post_old_mention():
        sandbox.clock.shift(-400)
        mention = post_message(content="@scout are you there?")
        sandbox.clock.shift(400)
        return mention

    return post_old_mention
