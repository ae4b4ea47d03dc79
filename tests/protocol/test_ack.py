"""The cursor that acknowledges only confirmed messages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import ack, messages
from tests.protocol.strategies import quick_settings

APP_EVENT = messages.parse_mail({"message_id": "app", "content": "", "third_party_event": {}})


def build_mail(seq):
    return messages.parse_mail({"message_id": f"m{seq}", "seq": seq, "content": ""})


@pytest.mark.parametrize(
    ("confirmed_ids", "expected_cursor"),
    [({"m3", "m5", "m9"}, 9), ({"m3", "m9"}, 3), ({"m5", "m9"}, None), (set(), None)],
)
def test_since_stops_below_the_first_unconfirmed_message(confirmed_ids, expected_cursor):
    batch = [APP_EVENT, build_mail(3), build_mail(5), build_mail(9)]
    confirmations = ack.build_confirmations(item for item in batch if item.id in confirmed_ids)
    assert ack.get_safe_cursor(batch, confirmations) == expected_cursor


@pytest.mark.parametrize("seq", [None, "7", 0, True, 2**60])
def test_an_unconfirmed_message_with_no_valid_seq_blocks_every_cursor(seq):
    assert (
        ack.get_safe_cursor([build_mail(3), build_mail(seq)], ack.build_confirmations([build_mail(3)]))
        is None
    )


@quick_settings
@given(st.lists(st.integers(1, 30), unique=True), st.sets(st.integers(1, 30), max_size=3))
def test_the_cursor_covers_exactly_the_confirmed_prefix(seqs, unconfirmed_seqs):
    batch = [APP_EVENT, *map(build_mail, seqs)]
    confirmed = ack.build_confirmations(build_mail(seq) for seq in range(40) if seq not in unconfirmed_seqs)
    safe_seqs = [since for since in seqs if all(seq not in unconfirmed_seqs for seq in seqs if seq <= since)]
    since = ack.get_safe_cursor(batch, confirmed)
    assert since == max(safe_seqs, default=None)
    assert sorted(item.seq for item in ack.select_through_seq(batch, since or 0)) == sorted(safe_seqs)
