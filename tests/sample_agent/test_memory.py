"""The memory's files and transcripts, and their limits."""

import pytest

from raft_console.sample_agent.limits import AgentLimits


async def test_the_brain_receives_instructions_the_index_task_progress_and_sent_messages(
    driver, post_message
):
    await driver.execute_calls(
        ("write_instructions", {"text": "Be brief."}),
        ("write_memory", {"path": "notes/mei.md", "text": "On call\nthis week"}),
        ("write_memory", {"path": "tasks/7.md", "text": "Done: a\nLeft: b"}),
        ("reply", {"text": "Noted."}),
        permissions={"write_instructions": "allow"},
    )
    await driver.kill()
    brain_inputs = []
    await driver.start(brain_inputs.append, instructions="Be kind.")
    post_message("dm:@mei")
    (run,) = await driver.wait_until(lambda: brain_inputs)
    assert run["instructions"] == "Be kind.\nBe brief."
    assert run["index"] == {"notes/mei.md": "On call", "tasks/7.md": "Done: a"}
    assert run["progress"] == {"tasks/7.md": "Done: a\nLeft: b"}
    assert [(message["text"], message["state"]) for message in run["said"]] == [("Noted.", "sent")]


async def test_a_path_outside_notes_and_tasks_is_refused(driver, tmp_path):
    invalid_paths = [
        "../x.md",
        "notes/../../x.md",
        str(tmp_path / "x.md"),
        "notes\\..\\x.md",
        "instructions.md",
        "",
        "notes/a/b.md",
        "notes/x.md\n",
        "notes/\0.md",
    ]
    results = await driver.execute_calls(
        *(("write_memory", {"path": path, "text": "x"}) for path in invalid_paths),
        *(("read_memory", {"path": path}) for path in invalid_paths),
    )
    assert [result["ok"] for result in results] == [False] * 2 * len(invalid_paths)
    assert driver.query_rows("SELECT * FROM memory") == []
    assert list(tmp_path.rglob("x.md")) == []


async def test_the_file_size_and_file_count_are_limited(driver):
    writes = [("a", "x" * 16_001), ("a", "x"), ("b", "x"), ("a", ""), ("b", "x")]
    results = await driver.execute_calls(
        *(("write_memory", {"path": f"notes/{name}.md", "text": text}) for name, text in writes),
        limits=AgentLimits(max_memory_file_count=1),
    )
    assert [result["ok"] for result in results] == [False, True, False, True, True]


@pytest.mark.parametrize("can_save", [True, False])
async def test_a_transcript_is_truncated_only_after_a_successful_compact_run(driver, post_message, can_save):
    def choose_calls(run):
        if run["entries"][-1]["type"] == "compact":
            assert can_save
            return [("write_memory", {"path": "notes/kept.md", "text": run["transcript"][0]["text"][:5]})]
        return []

    await driver.start(choose_calls, transcript_characters=1000, most_attempts=1)
    post_message("#ops", "vital " * 200)
    await driver.wait_until_idle()
    ((transcript,),) = driver.query_rows("SELECT entries FROM transcripts")
    assert ("vital vital" in transcript) is not can_save
    assert driver.query_rows("SELECT text FROM memory") == ([("vital",)] if can_save else [])
