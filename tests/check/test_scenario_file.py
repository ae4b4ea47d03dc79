"""Loading and validating scenario files."""

import re
from pathlib import Path

import pytest

from raft_console.check import catalog, scenario_file
from raft_console.errors import RefusedError

POST_FIELDS = 'post = "hi"\nsender = "mei"\n'
CHECK_DOCUMENTATION = (Path(__file__).parents[2] / "docs" / "check.md").read_text()


@pytest.fixture
def write_scenario(tmp_path):
    """A function that writes mine.toml with one table for each of `steps`, and returns its path."""

    def write_file(*steps, name="mine", encoding="utf-8"):
        path = tmp_path / "mine.toml"
        tables = "".join(f"[[step]]\n{step}\n" for step in steps)
        path.write_text(f'name = "{name}"\n{tables}', encoding)
        return path

    return write_file


@pytest.mark.parametrize(
    ("step", "expected_message"),
    [
        ("", "Each [[step]] has one of post, app_event, fault, kill, advance_seconds"),
        ("kill = true\nadvance_seconds = 1", "both kill and advance_seconds"),
        ("kill = false", "kill"),
        ("advance_seconds = nan", "advance_seconds"),
        ('fault = "flood"', "It is one of lose_reply"),
        ('fault = "cut_stream"\non = "send"', 'take "on"'),
        ('fault = "lose_reply"\non = "sned"', '"on" is one of'),
        ('post = "hi"\ntarget = "#ops"', "sender"),
        ('post = "hi"\ntarget = "#ops"\nsender = "@scout"', "other than the agent"),
        (POST_FIELDS, "target must be"),
        (POST_FIELDS + 'target = "#ops:1a2b3c4d"', "write thread_of"),
        (POST_FIELDS + 'target = "#ops"\nexpcet = ""', "there is no key `expcet`"),
        (POST_FIELDS + 'target = "#ops"\nexpect = "("', "not a regular expression"),
        (POST_FIELDS + "thread_of = 1", "not the number of an earlier step that posts"),
        (POST_FIELDS + "thread_of = 2", "not the number of an earlier step that posts"),
    ],
)
def test_error_names_the_invalid_step(write_scenario, step, expected_message):
    with pytest.raises(RefusedError, match=rf"mine\.toml, step 2.*{re.escape(expected_message)}"):
        scenario_file.load_scenario(write_scenario("kill = true", step))


@pytest.mark.parametrize(
    ("steps", "expected_message"),
    [([], "0 steps"), (["kill = true"] * 1001, "from 1 to 1,000"), (["#" * 2**20], "limit of 1 MiB")],
)
def test_step_count_and_file_size_are_limited(write_scenario, steps, expected_message):
    with pytest.raises(RefusedError, match=expected_message):
        scenario_file.load_scenario(write_scenario(*steps))


def test_duplicate_scenario_name_is_rejected(write_scenario):
    with pytest.raises(RefusedError, match="another scenario is named 'backlog'"):
        catalog.select_scenarios([write_scenario("kill = true", name="backlog")], [], [])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(write_scenario, encoding):
    path = write_scenario("kill = true", name="研发", encoding=encoding)
    assert scenario_file.load_scenario(path).name == "研发"


def test_documented_example_loads(tmp_path):
    example = re.search("```toml\n(.*?)```", CHECK_DOCUMENTATION, re.DOTALL)[1]
    path = tmp_path / "example.toml"
    path.write_text(example)
    assert scenario_file.load_scenario(path).name == "deploy-questions"


def test_every_built_in_scenario_is_documented():
    names = [scenario.name for scenario in catalog.BUILT_IN_SCENARIOS]
    assert [name for name in names if f"`{name}`" not in CHECK_DOCUMENTATION] == []
