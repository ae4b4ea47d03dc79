"""Commands and a running watch limit the size of the journal on disk."""

import asyncio

from raft_console.diagnosis.verdict import diagnose_agent
from raft_console.limits import MIB
from tests.support.polling import wait_until


async def test_commands_keep_the_journal_near_its_size_limit(post_message, run_cli, paths):
    paths.config_directory.mkdir(parents=True)
    paths.settings_file.write_text("journal_megabytes = 1")
    for number in range(25):
        post_message(f"#room{number}", "x" * 30_000)
        post_message(f"#room{number}", "y" * 30_000)
    for _ in range(3):
        await asyncio.gather(run_cli("doctor"), run_cli("inbox", "peek", "#room1"))
    await run_cli("doctor")
    journal_files = (paths.data_directory / "journals").iterdir()
    assert sum(path.stat().st_size for path in journal_files) < 2.5 * MIB


async def test_a_change_to_one_conversation_does_not_store_the_others_again(
    post_message, open_session, start_watching, run_cli
):
    for number in range(40):
        post_message(f"#room{number}")
    session = await open_session()
    start_watching(session)
    await wait_until(lambda: "40 unread" in diagnose_agent(session.state, session.clock.now()).evidence)
    post_message("#new")
    await wait_until(lambda: "41 unread" in diagnose_agent(session.state, session.clock.now()).evidence)
    session.journal.flush()
    records = (await run_cli("export")).json_lines
    snapshot, delta = (record["raw"] for record in records if "unread" in record.get("kind", ""))
    assert "#room7" in snapshot
    assert "#new" not in snapshot
    assert "#room7" not in delta
    assert "#new" in delta
