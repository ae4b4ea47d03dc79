"""`POST /activity`: status reports and hook events, and the state that results."""

import pytest

from tests.sandbox.driver import both_presets, format_time, get_status_and_code, source_preset

SCHEMA = "raft-agent-activity-ingest.v1"
# The default `occurredAt` of a status event, relative to the start time.
BASE_OFFSET_SECONDS = -30


def build_status_event(event_id, reported_status, offset_seconds=BASE_OFFSET_SECONDS, **extra_fields):
    return {
        "eventId": event_id,
        "status": reported_status,
        "occurredAt": format_time(offset_seconds),
        **extra_fields,
    }


def build_hook_event(event_id, name, offset_seconds=None, **extra_fields):
    time_fields = {"occurredAt": format_time(offset_seconds)} if offset_seconds else {}
    return {"eventId": event_id, "hookEventName": name, **time_fields, **extra_fields}


def omit_key(key, event):
    return {name: value for name, value in event.items() if name != key}


async def submit_events(raft, *events, **envelope):
    return await raft.call_api("POST", "/activity", {"schema": SCHEMA, "events": events, **envelope})


async def submit_and_count(raft, *events):
    """Return how many of `events` were accepted, and how many were rejected."""
    reply = (await submit_events(raft, *events)).json()
    return reply["acceptedCount"], reply["rejectedCount"]


async def get_activity_and_detail(raft):
    (entry,) = (await raft.get_json("/server"))["agents"]
    return entry["activity"], entry["activityDetail"]


async def can_hooks_change_state(raft):
    assert await submit_and_count(raft, build_hook_event("probe", "PostToolBatch")) == (1, 0)
    return await get_activity_and_detail(raft) == ("working", "Tool batch complete")


@both_presets
class TestUnderEitherPreset:
    """Behaviour on which the `published` and `source` presets agree."""

    async def test_a_report_sets_the_state_and_disables_hooks(self, raft):
        reply = await submit_events(raft, build_status_event("a", "working", detail="Indexing logs"))
        assert reply.json() == {"ok": True, "acceptedCount": 1, "rejectedCount": 0, "droppedCount": 0}
        assert await get_activity_and_detail(raft) == ("working", "Indexing logs")
        assert not await can_hooks_change_state(raft)

    async def test_an_empty_batch_changes_nothing(self, raft):
        assert await submit_and_count(raft) == (0, 0)
        assert await can_hooks_change_state(raft)

    @pytest.mark.parametrize(
        ("envelope", "code"),
        [
            ({"schema": "raft-agent-status.v1"}, "schema_invalid"),
            ({"schema": None, "events": {}}, "schema_invalid"),
            ({"events": {}}, "events_invalid"),
            ({"events": [None, *[{}] * 200]}, "events_too_many"),
            ({"events": [[]]}, "event_invalid"),
            *(
                ({"events": [{"status": invalid_value}]}, "status_invalid")
                for invalid_value in ("Working", "idle", "", None, [])
            ),
            *(
                ({"events": [build_status_event("a", "working", detail=invalid_value)]}, "detail_invalid")
                for invalid_value in (None, 12)
            ),
            ({"events": [build_status_event("a", "working", detail="🚀" * 101)]}, "detail_too_long"),
            ({"events": [build_status_event("a", "working", detail="x" * 200 + " ")]}, "detail_too_long"),
            ({"events": [{"transcriptPath": None, "status": "nope"}]}, "transcript_path_forbidden"),
            ({"events": [{"transcript_path": "x"}]}, "transcript_path_forbidden"),
            ({"events": [{"detail": 1}, {"status": "nope"}]}, "detail_invalid"),
        ],
    )
    async def test_the_first_invalid_field_rejects_the_whole_request(self, raft, envelope, code):
        reply = await raft.call_api("POST", "/activity", {"schema": SCHEMA, **envelope})
        assert get_status_and_code(reply) == (400, code)
        assert reply.json()["errorCode"] == code

    async def test_a_rejected_batch_consumes_no_id(self, raft):
        response = await submit_events(raft, build_status_event("a", "working"), None)
        assert get_status_and_code(response) == (400, "event_invalid")
        assert await get_activity_and_detail(raft) == ("offline", "")
        assert await submit_and_count(raft, build_status_event("a", "working")) == (1, 0)

    @pytest.mark.parametrize("detail", ["界" * 200, "🚀" * 100, " one\ntwo "], ids=["cjk", "emoji", "spaces"])
    async def test_a_detail_within_200_utf16_units_is_stored_as_sent(self, raft, detail):
        assert await submit_and_count(raft, build_status_event("a", "working", detail=detail)) == (1, 0)
        assert await get_activity_and_detail(raft) == ("working", detail)

    @pytest.mark.parametrize(
        "event",
        [
            omit_key("eventId", build_status_event("a", "working")),
            build_status_event("  ", "working"),
            build_status_event(7, "working"),
            omit_key("occurredAt", build_status_event("a", "working")),
            build_status_event("a", "working") | {"occurredAt": 1799143200000},
            build_status_event("a", "working") | {"occurredAt": "20270105T100000Z"},
            build_hook_event("a", "Notification"),
            build_hook_event("a", "stop"),
            build_hook_event("a", "SubagentStart"),
        ],
    )
    async def test_an_unusable_event_is_rejected_and_has_no_effect(self, raft, event):
        assert await submit_and_count(raft, event) == (0, 1)
        assert await can_hooks_change_state(raft)
        assert await submit_and_count(raft, build_status_event("a", "working")) == (1, 0)

    async def test_unknown_event_keys_are_listed_and_dropped_is_floored(self, raft):
        reply = (
            await submit_events(raft, build_status_event("a", "working", mood="calm"), dropped=2.9, extra=1)
        ).json()
        assert reply["acceptedCount"] == 1
        assert reply["droppedCount"] == 2
        assert reply["ignoredFields"] == ["mood"]

    async def test_the_first_report_with_an_id_wins(self, raft):
        assert await submit_and_count(
            raft,
            build_status_event("a", "working"),
            build_status_event("a", "error", BASE_OFFSET_SECONDS + 1),
        ) == (1, 1)
        assert await submit_and_count(raft, build_status_event(" a ", "error", BASE_OFFSET_SECONDS + 2)) == (
            0,
            1,
        )
        assert await get_activity_and_detail(raft) == ("working", "")

    async def test_an_older_report_is_accepted_and_changes_nothing(self, raft):
        await submit_events(raft, build_status_event("a", "thinking", BASE_OFFSET_SECONDS + 5))
        assert await submit_and_count(raft, build_status_event("b", "online")) == (1, 0)
        assert await get_activity_and_detail(raft) == ("thinking", "")

    async def test_a_tie_goes_to_the_higher_rank(self, raft):
        assert await submit_and_count(
            raft, build_status_event("a", "working"), build_status_event("b", "online")
        ) == (2, 0)
        assert await get_activity_and_detail(raft) == ("working", "")

    async def test_a_tie_of_equal_rank_replaces_the_detail(self, raft):
        await submit_events(
            raft,
            build_status_event("a", "working", detail="p"),
            build_status_event("b", "working", detail="q"),
        )
        assert await get_activity_and_detail(raft) == ("working", "q")

    async def test_a_future_time_counts_as_now(self, raft):
        await submit_events(raft, build_status_event("a", "error", 3600))
        await raft.advance_clock(1)
        await submit_events(raft, build_status_event("b", "online", 1))
        assert await get_activity_and_detail(raft) == ("online", "")

    async def test_a_tool_hook_needs_no_time(self, raft):
        assert await submit_and_count(raft, build_hook_event("a", "PreToolUse", toolName="Grep")) == (1, 0)
        assert await get_activity_and_detail(raft) == ("working", "Searching code…")

    async def test_a_failed_tool_with_a_legacy_status_is_still_a_hook(self, raft):
        assert await submit_and_count(
            raft, build_hook_event("a", "PostToolUseFailure", toolName="deploy", status="failed")
        ) == (
            1,
            0,
        )
        assert await get_activity_and_detail(raft) == ("working", "Using deploy…")
        assert await can_hooks_change_state(raft)

    async def test_a_report_may_carry_any_hook_name(self, raft):
        assert await submit_and_count(
            raft, build_status_event("a", "working", hookEventName="Notification")
        ) == (1, 0)
        assert await get_activity_and_detail(raft) == ("working", "")

    async def test_a_session_ends_and_starts_again(self, raft):
        await submit_events(raft, build_hook_event("a", "SessionEnd", BASE_OFFSET_SECONDS))
        assert await get_activity_and_detail(raft) == ("offline", "Session ended")
        await submit_events(raft, build_hook_event("b", "SessionStart", BASE_OFFSET_SECONDS + 1))
        assert await get_activity_and_detail(raft) == ("online", "")

    async def test_a_stop_by_the_owner_overrides_an_error(self, raft):
        await submit_events(
            raft,
            build_status_event("a", "error", hookEventName="BridgeFatal", errorClass="stopped: by owner"),
        )
        assert await get_activity_and_detail(raft) == ("online", "Stopped by owner")

    async def test_the_scope_is_checked_before_the_schema_and_the_call_counts_as_seen(self, raft):
        token = (await raft.mint_key("send"))["credential"]
        reply = await raft.call_api("POST", "/activity", {"schema": "bad"}, token=token)
        assert get_status_and_code(reply) == (403, "capability_not_authorized")
        assert (await raft.get_presence())["seen"]

    async def test_a_full_batch_can_be_too_large(self, raft):
        events = [
            build_hook_event(str(number), "PostToolUse", toolOutput="x" * 1000) for number in range(200)
        ]
        assert get_status_and_code(await submit_events(raft, *events)) == (413, "BODY_TOO_LARGE")

    async def test_an_errors_text_cannot_be_read_back(self, raft):
        await submit_events(raft, build_status_event("a", "error", 0, detail="disk full"))
        assert await get_activity_and_detail(raft) == ("error", "Agent encountered an error")

    async def test_an_agent_that_never_reported_is_served_as_offline(self, raft):
        assert await get_activity_and_detail(raft) == ("offline", "")

    async def test_a_reported_offline_shows_when_the_agent_was_last_active(self, raft):
        await submit_events(raft, build_status_event("a", "offline", 0))
        await raft.advance_clock(10)
        dot = await raft.get_presence()
        assert dot["state"] == "offline"
        assert dot["label"] == "Last active this minute"


@pytest.mark.parametrize(
    ("preset", "expected_later_states"),
    [("source", [("online", ""), ("offline", "")]), ("published", [("working", "p"), ("working", "p")])],
)
async def test_a_status_expires_only_under_the_source_preset(raft, expected_later_states):
    await submit_events(raft, build_status_event("a", "working", 0, detail="p"))
    states = []
    for seconds in (150, 1, 450):
        await raft.advance_clock(seconds)
        states.append(await get_activity_and_detail(raft))
    assert states == [("working", "p"), *expected_later_states]


@source_preset
async def test_reporting_again_keeps_an_agent_busy(raft):
    for minute in range(5):
        await submit_events(raft, build_status_event(f"id-{minute}", "working", minute * 60))
        await raft.advance_clock(60)
    assert await get_activity_and_detail(raft) == ("working", "")


async def test_a_hook_may_repeat_its_id_but_a_report_may_not_reuse_it(raft):
    assert (
        await submit_and_count(raft, build_hook_event("a", "Stop"))
        == await submit_and_count(raft, build_hook_event("a", "Stop"))
        == (1, 0)
    )
    assert await submit_and_count(raft, build_status_event("a", "working")) == (0, 1)


async def test_a_report_overrides_the_hooks_before_it_in_its_batch_and_all_after(raft):
    await submit_events(
        raft,
        build_hook_event("a", "BridgeFatal", BASE_OFFSET_SECONDS + 5),
        build_status_event("b", "thinking"),
    )
    assert await submit_and_count(raft, build_hook_event("c", "SessionEnd")) == (1, 0)
    assert await get_activity_and_detail(raft) == ("thinking", "")


async def test_a_subagents_status_is_only_logged(raft):
    assert await submit_and_count(
        raft, build_status_event("a", "error", hookEventName="SubagentStop", subagent={})
    ) == (1, 0)
    assert await submit_and_count(raft, build_status_event("b", "error", subagent={})) == (0, 1)
    assert await can_hooks_change_state(raft)


async def test_snake_case_names_are_fallbacks_for_absent_or_null_ones(raft):
    event = {
        "eventId": None,
        "event_id": "a",
        "occurred_at": format_time(BASE_OFFSET_SECONDS),
        "status": "working",
    }
    reply = (await submit_events(raft, event)).json()
    assert reply["acceptedCount"] == 1
    assert reply.get("ignoredFields") is None


async def test_a_body_that_is_not_an_envelope_is_rejected(raft):
    response = await raft.call_api("POST", "/activity", content=b"{}")
    assert get_status_and_code(response) == (400, "body_required")
    assert get_status_and_code(await raft.call_api("POST", "/activity", [])) == (400, "schema_invalid")
