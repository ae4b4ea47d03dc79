"""How fetched results merge into the transcript, its coverage and the unread snapshot."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.asks.transcript import Coverage
from raft_console.protocol import messages, rules, timestamps
from raft_console.protocol.hints import Hint
from raft_console.protocol.identity import Identity
from raft_console.protocol.messages import Conversation
from raft_console.state.agent_state import AgentState
from raft_console.watch.reducer import transcript, unread, unread_snapshot
from raft_console.watch.reducer.transcript import TranscriptState
from raft_console.watch.reducer.unread import UnreadState
from raft_console.watch.results import FetchedMessages, UnreadListing

NOW = 1_800_000_000.0
SINCE = NOW - 86_400
AGENT = Identity("agent-id", "scout")


def build_mail(seq, text="@scout?", *, at=NOW, **raw_fields):
    raw = {
        "id": f"message-{seq}",
        "seq": seq,
        "content": text,
        "senderId": "mei-id",
        "senderName": "mei",
        "createdAt": timestamps.format_timestamp(at),
    }
    return messages.parse_mail(raw | raw_fields, "#ops")


def merge_search(state, mail, *, asks_since=SINCE, dms_since=SINCE):
    fetched = FetchedMessages(mail, None, requested_since=SINCE, asks_since=asks_since, dms_since=dms_since)
    return transcript.merge_search(state, fetched, AGENT, NOW)


def build_state(*mail):
    return merge_search(TranscriptState(), mail).state


def build_hints(seqs):
    return [Hint(f"event-{seq}", seq=seq, target="#ops") for seq in seqs]


@pytest.mark.parametrize(
    ("asks_since", "dms_since"), [(SINCE, SINCE), (SINCE, NOW - 100), (NOW - 500, NOW - 100)]
)
def test_a_gap_in_the_coverage_remains_until_the_coverage_is_reset(asks_since, dms_since):
    state = merge_search(TranscriptState(), [], asks_since=asks_since, dms_since=dms_since).state
    state = merge_search(state, []).state
    assert transcript.build_transcript(state, NOW, SINCE).coverage == Coverage(asks_since, dms_since)
    state = transcript.reset_coverage(state, SINCE)
    assert transcript.build_transcript(state, NOW, SINCE).coverage == Coverage(SINCE, SINCE)


@pytest.mark.parametrize(("tasks", "expected"), [(None, False), ([], True)])
def test_the_coverage_says_whether_tasks_were_read(tasks, expected):
    assert (
        transcript.merge_tasks(TranscriptState(), tasks, AGENT, NOW, SINCE).coverage.includes_tasks
        is expected
    )


@pytest.mark.parametrize(("search_text", "is_edited"), [("@scout?", False), ("@scout, edited?", True)])
def test_a_search_keeps_the_reactions_from_history_unless_the_text_was_edited(search_text, is_edited):
    history_mail = build_mail(1, reactions=[{"emoji": "👍", "reactorIds": [AGENT.agent_id]}])
    state = transcript.merge_history(TranscriptState(), [history_mail], AGENT, NOW)
    merge = merge_search(state, [build_mail(1, search_text)])
    assert bool(merge.new_messages) is is_edited
    assert merge.state.messages["message-1"].has_own_reaction is not is_edited


def test_history_keeps_the_thread_root_from_a_search():
    state = build_state(build_mail(1, parentMessageContent="the root"))
    state = transcript.merge_history(state, [build_mail(1)], AGENT, NOW)
    assert state.messages["message-1"].root_text == "the root"


@pytest.mark.parametrize(("age_seconds", "expected_read_by"), [(45, NOW), (46, None)])
def test_a_read_gets_a_time_only_if_that_is_accurate(age_seconds, expected_read_by):
    state = build_state(build_mail(1, at=NOW - age_seconds))
    published = transcript.build_transcript(state, NOW, SINCE)
    state = transcript.merge_read_seqs(state, {"#ops": 1}, published, NOW)
    assert state.messages["message-1"].read_by == expected_read_by


@pytest.mark.parametrize(
    ("seconds_since_added", "read_seq", "is_retained"), [(3600, 1, True), (3601, 1, False), (3601, 0, True)]
)
def test_a_message_before_the_window_is_retained_while_recently_added_or_unread(
    seconds_since_added, read_seq, is_retained
):
    state = transcript.merge_read_seqs(
        build_state(build_mail(1, at=SINCE - 1)), {"#ops": read_seq}, None, NOW
    )
    state = transcript.prune_messages(state, NOW + seconds_since_added, SINCE)
    assert bool(state.messages) is is_retained


@given(st.lists(st.booleans(), max_size=12), st.integers(1, 12))
def test_pruning_never_evicts_an_ask_within_the_coverage(is_ask_flags, max_message_count):
    mail = [
        build_mail(seq, "@scout?" if is_ask else "chatter", at=NOW - 100 + seq)
        for seq, is_ask in enumerate(is_ask_flags, 1)
    ]
    state = build_state(*mail)
    pruned = transcript.prune_messages(state, NOW, SINCE, max_message_count)
    assert len(pruned.messages) == min(len(mail), max_message_count)
    for message in state.messages.values():
        if message.is_ask and message.at >= pruned.coverage.asks_since:
            assert message.id in pruned.messages


@given(st.lists(st.lists(st.integers(1, 9), max_size=5), max_size=5))
def test_overlapping_searches_in_any_order_equal_one_search(batches):
    state = TranscriptState()
    for seqs in batches:
        previous = state
        previous_messages = copy.copy(previous.messages)
        state = merge_search(previous, [build_mail(seq) for seq in seqs]).state
        assert previous.messages == previous_messages
        # The recorder relies on an unchanged message remaining the same object.
        assert all(state.messages[message.id] is message for message in previous_messages.values())
    all_seqs = {seq for seqs in batches for seq in seqs}
    assert state == build_state(*map(build_mail, all_seqs))


@given(st.lists(st.integers(0, 99), min_size=1))
def test_a_read_position_never_moves_back(read_seqs):
    state = TranscriptState()
    for read_seq in read_seqs:
        state = transcript.merge_read_seqs(state, {"#ops": read_seq}, None, NOW)
    assert state.read_seqs == {"#ops": max(read_seqs)}


@pytest.mark.parametrize(("fetched_read_seq", "expected_count"), [(4, 2), (5, 2), (6, 0)])
def test_a_listed_row_is_dropped_once_its_newest_message_is_known_to_be_read(
    fetched_read_seq, expected_count
):
    listing = UnreadListing({}, [Conversation("#ops", unread=2, last_read_seq=4, activity_seq=6)])
    transcript_state = TranscriptState(read_seqs={"#ops": fetched_read_seq})
    result = unread_snapshot.build_from_listing(UnreadState(), listing, transcript_state, AgentState(), NOW)
    assert result.snapshot.count == expected_count


@pytest.mark.parametrize("is_in_transcript", [False, True])
def test_a_count_from_hints_is_a_lower_bound_unless_the_transcript_covers_the_messages(is_in_transcript):
    hinted_seqs = range(1, rules.MAX_BATCH_MESSAGES_PER_CONVERSATION + 1)
    all_seqs = range(1, rules.MAX_BATCH_MESSAGES_PER_CONVERSATION + 3)
    transcript_state = build_state(*map(build_mail, all_seqs)) if is_in_transcript else TranscriptState()
    agent_state = AgentState(transcript=transcript.build_transcript(transcript_state, NOW, SINCE))
    state = unread.merge_polled_hints(UnreadState(), build_hints(hinted_seqs), NOW)
    snapshot = unread_snapshot.build_from_hints(state, transcript_state, agent_state, NOW).snapshot
    assert snapshot.is_lower_bound is not is_in_transcript
    assert snapshot.count == len(all_seqs if is_in_transcript else hinted_seqs)


@pytest.mark.parametrize(
    ("next_seqs", "expected_targets"), [([3, 4, 5], set()), ([4], {"#ops"}), ([], {"#ops"})]
)
def test_a_conversation_has_advanced_when_its_oldest_hint_is_gone(next_seqs, expected_targets):
    state = UnreadState()
    for seqs in ([3, 4], next_seqs):
        state = unread.merge_polled_hints(state, build_hints(seqs), NOW)
        state = unread.detect_advanced_targets(state, {})
    assert state.advanced_targets == expected_targets
