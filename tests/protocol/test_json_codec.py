"""The lenient JSON codec and its UTF-16 helpers."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.protocol import json_codec
from tests.protocol.strategies import json_values, quick_settings, short_texts


@quick_settings
@given(json_values)
def test_any_value_survives_a_round_trip_through_utf8(value):
    assert json_codec.loads(json_codec.dumps(value).encode()) == value
    assert json.loads(json_codec.pretty_print(json.dumps(value))) == value


@quick_settings
@given(st.binary(max_size=20) | st.text('[]{}",:1e9\\', max_size=20))
def test_arbitrary_input_parses_to_none_or_a_serializable_value(data):
    json.loads(json_codec.dumps(json_codec.parse_or_none(data, object)), parse_constant=pytest.fail)


@pytest.mark.parametrize("text", ["NaN", "[Infinity]", "", "{", "[" * 5000])
def test_invalid_json_raises_value_error(text):
    with pytest.raises(ValueError, match=r"not JSON|Expecting"):
        json_codec.loads(text)


def test_a_number_too_large_for_a_float_stays_valid_json():
    assert json_codec.dumps(json_codec.loads("[1e999,1.5]")) == "[null,1.5]"


def test_deep_nesting_replaces_only_its_own_item():
    nested_item, bracket_string, last_item = json_codec.loads(f'[{"[" * 5000}{"]" * 5000},"{"[" * 200}",7]')
    assert "nested more than 100 levels" in json_codec.dumps(nested_item)
    assert (bracket_string, last_item) == ("[" * 200, 7)


@quick_settings
@given(short_texts, st.integers(0, 30))
def test_text_is_measured_and_truncated_in_utf16_units(text, max_units):
    length = sum(2 if ord(character) > 0xFFFF else 1 for character in text)
    assert json_codec.count_utf16_units(text) == length
    assert json_codec.count_utf16_units(json_codec.truncate_utf16(text, max_units)) == min(max_units, length)
