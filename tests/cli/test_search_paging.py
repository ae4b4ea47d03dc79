"""A paged search finds every row, though Raft compares `before` in microseconds."""

# A time with this fraction is printed as a whole second, and stored later than that.
SUB_MILLISECOND_OFFSET = 0.0004


async def test_no_row_is_skipped_between_pages(sandbox, post_message, run_cli):
    start = int(sandbox.clock.now()) - 600
    ask = post_message("dm:@mei", "Is it up?", at=start)
    # These fill the first page, so the ask is the first row of the second.
    for number in range(1, 51):
        post_message("#dev", "chatter", at=start + number + SUB_MILLISECOND_OFFSET)
    asks = (await run_cli("answers", "--json")).json["asks"]
    assert [row["messageId"] for row in asks] == [ask.id]


async def test_an_answer_in_the_same_millisecond_as_the_last_row_read_is_found(
    sandbox, post_message, run_cli
):
    start = int(sandbox.clock.now()) - 3000
    ask = post_message("#ops", "@scout is it up?", at=start)
    post_message(f"#ops:{ask.id[:8]}", "It is.", "scout", at=start + 10 + SUB_MILLISECOND_OFFSET / 2)
    # The search reads 1,000 rows, so it stops at the first of these.
    post_message("#dev", "chatter", at=start + 10 + SUB_MILLISECOND_OFFSET)
    for number in range(1, 1000):
        post_message("#dev", "chatter", at=start + 10 + number)
    summary = (await run_cli("answers", "--json")).json["summary"]
    assert summary["answered"] == 1
