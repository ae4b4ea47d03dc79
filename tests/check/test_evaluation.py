"""`check` classifies every agent variant correctly. One test runs them all, since they mostly wait."""

import os
from pathlib import Path
from xml.etree import ElementTree

from raft_console.check import causes
from tests.check import agent_variants
from tests.check.agent_variants import AGENT_VARIANTS, build_agent_command
from tests.support.isolation import COMMAND

CONVERSATION_FILE = Path(__file__).with_name("conversation.toml")
WRONG_ANSWER_SCENARIO = """name = "<wrong> & answer"
step = [{post = "@scout hi", target = "dm:@sam", sender = "sam", expect = "^Goodbye"}, {kill = true}]
"""
# The next scenario passes only if these faults are cleared.
LASTING_FAULTS_SCENARIO = """name = "lasting faults"
step = [{fault = "lag_index", seconds = 9999}, {fault = "rate_limit", times = 9999}, {fault = "revoke"}]
"""


async def test_each_agent_variant_is_classified_correctly(tmp_path, subtests):
    os.environ["SOME_API_KEY"] = "a-model-key-0123456789"
    junit_file = tmp_path / "reports" / "check.xml"
    variant_checks = {name: agent_variants.build_arguments(name) for name in AGENT_VARIANTS}

    results = await agent_variants.run_checks(build_extra_checks(tmp_path, junit_file) | variant_checks)

    for name in AGENT_VARIANTS:
        with subtests.test(name):
            assert agent_variants.is_classified_correctly(name, results[name]), results[name].report
    for assert_results in (
        assert_sample_agent_passes,
        assert_every_cause_is_reported,
        assert_findings_have_evidence,
        assert_notes_and_caveats,
        assert_custom_scenario_results,
    ):
        with subtests.test(assert_results.__name__):
            assert_results(results)
    assert_junit_report(junit_file)


def build_extra_checks(directory, junit_file):
    """Write scenario files in `directory`, and return the arguments of the checks that are not variants."""
    wrong_answer_file = directory / "wrong_answer.toml"
    wrong_answer_file.write_text(WRONG_ANSWER_SCENARIO)
    lasting_faults_file = directory / "lasting_faults.toml"
    lasting_faults_file.write_text(LASTING_FAULTS_SCENARIO)
    conversation_options = [f"--scenario={CONVERSATION_FILE}", "--only=release questions"]
    return {
        # It starts more slowly than the others, and its limit on answering agents has tests of its own.
        "sample": ["--timeout=15", "--strict", "--skip=agent-answers-back", "--", COMMAND, "agent", "run"],
        "custom": [
            f"--scenario={lasting_faults_file}",
            "--only=lasting faults",
            *conversation_options,
            "--",
            *build_agent_command("stream"),
        ],
        "custom, no key": [*conversation_options, "--", *build_agent_command("stream no-key")],
        "junit": [
            f"--scenario={wrong_answer_file}",
            f"--junit={junit_file}",
            "--only=<wrong> & answer",
            "--only=cut-stream",
            "--",
            *build_agent_command("prints=SOME_API_KEY"),
        ],
    }


def get_only_finding(result, scenario_name):
    [finding] = result.get_scenario(scenario_name)["findings"]
    return finding


def assert_every_cause_is_reported(results):
    reported_causes = {
        finding["cause"]
        for result in results.values()
        for scenario in result.report["scenarios"]
        for finding in scenario["findings"]
    }
    assert reported_causes == {
        cause.name for cause in vars(causes).values() if isinstance(cause, causes.Cause)
    }


def assert_findings_have_evidence(results):
    targets_by_cause = {
        (finding["kind"], finding["cause"]): [message["target"] for message in finding["messages"]]
        for finding in results["filters-by-since"].get_scenario("backlog")["findings"]
        if "ack=cursor" in finding["fix"]
    }
    assert targets_by_cause == {
        ("lost", "acknowledged_unseen"): ["#busy-1", "#busy-2"],
        ("unanswered", "skipped_by_seq"): [f"#backlog-{number}" for number in range(1, 5)],
    }

    rejected = get_only_finding(results["wrong-dm-target"], "plain-mail")
    assert rejected["requests"][1].endswith("POST /v2/send -> 404: to #mei, target_not_found")
    misdirected = get_only_finding(results["stream answers-in-parent"], "threads")
    assert misdirected["messages"][0]["target"].startswith("dm:@bo:")
    assert any("posts in dm:@bo under" in line for line in misdirected["requests"])

    unread = get_only_finding(results["never-acks"], "backlog")
    assert "acknowledged nothing" in unread["summary"]
    assert "GET /events?ack=cursor&since=latest" in unread["requests"][-1]
    assert not [line for line in unread["requests"] if "/send" in line]

    finding = get_only_finding(results["resends-cursor"], "ack-reply-lost")
    assert [message["target"] for message in finding["messages"]] == ["#shared-cursor"] * 2
    first_seq, last_seq = (message["seq"] for message in finding["messages"])
    lost_pull, repeated_pull = finding["requests"][-2:]
    request = f"GET /events?ack=cursor&since={last_seq + 1}"
    assert f"{request} -> applied, but its reply is lost" in lost_pull
    assert lost_pull.endswith(f"returns {first_seq}-{last_seq}")
    assert repeated_pull.endswith(f"{request} -> 200: acknowledges {first_seq}-{last_seq}")
    assert "since=latest" in finding["fix"]

    assert "KeyError: 'seq'" in get_only_finding(results["stream needs-seq"], "app-event")["output"]
    undated_status = get_only_finding(results["stream status=online undated"], "status-reports")
    assert "occurredAt" in undated_status["requests"][0]


def assert_notes_and_caveats(results):
    correct_agent = results[""]
    silent_agent = results["never-answers"]
    assert correct_agent.get_scenario("cut-stream")["notes"] == ["The agent had no stream open."]
    assert "waited 10s" in correct_agent.report["caveats"][0]
    assert "1 to 2 posts" in results["stream rewords varies-post-count"].report["caveats"][1]
    assert "[10/19] 503" in correct_agent.stderr
    assert "agent up" not in correct_agent.stderr
    assert "was started again" in results["stream crashes"].get_scenario("send-reply-lost")["notes"][0]
    assert len(silent_agent.get_scenario_names("not_run")) == 18
    assert "failed plain mail" in silent_agent.report["problem"]
    assert "| agent up with [secret] ␛[2J" in silent_agent.stderr
    assert "sk_agent_" not in silent_agent.stderr + str(silent_agent.report)


def assert_custom_scenario_results(results):
    assert results["custom"].get_scenario_names("passed") == {
        "plain-mail",
        "lasting faults",
        "release questions",
    }
    repeated_answer = get_only_finding(results["custom, no key"], "release questions")
    assert repeated_answer["cause"] == "no_idempotency_key"
    assert repeated_answer["messages"][0]["target"].startswith("#研发:")
    wrong_answer = results["junit"].get_scenario("<wrong> & answer")
    assert "stopped at step 1" in wrong_answer["notes"][0]
    assert wrong_answer["findings"][0]["requests"][-2:] == ["expected: ^Goodbye", "answered: Hello."]


def assert_sample_agent_passes(results):
    result = results["sample"]
    assert result.exit_code == 0, result.report
    assert result.get_scenario_names("skipped") <= {"held-reply"}, result.report


def assert_junit_report(path):
    suite = ElementTree.parse(path).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["3", "1", "0", "1"]
    failure = suite.find("testcase[@name='<wrong> & answer']/failure")
    assert failure.get("type") == "unexpected_answer"
    assert "| [secret] <b>&]]>\ufffd ␛[2J" in failure.text
