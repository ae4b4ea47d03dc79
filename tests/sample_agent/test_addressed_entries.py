"""The sample agent and the console agree on which messages are addressed."""


async def test_the_addressed_entries_match_the_asks_of_the_answers_command(
    driver, sandbox, post_message, run_cli
):
    posted_at = sandbox.clock.now() - 60
    emphasized = post_message("#ops", "_@scout_ is it up?", at=posted_at)
    renamed = post_message("#qa", "@scout is it up?", at=posted_at)
    renamed.content = "@ranger is it up?"
    post_message("#dev", "@scout_bot is it up?", at=posted_at)
    is_addressed_by_id = {}

    def record_entries(brain_run):
        for entry in brain_run["entries"]:
            is_addressed_by_id[entry["id"]] = entry["addressed"]

    await driver.start(record_entries)
    await driver.wait_until(lambda: len(is_addressed_by_id) == 3)
    addressed_ids = {message_id for message_id, is_addressed in is_addressed_by_id.items() if is_addressed}
    asks = (await run_cli("answers", "--json")).json["asks"]
    assert addressed_ids == {emphasized.id, renamed.id}
    assert {ask["messageId"] for ask in asks} == addressed_ids
