"""Sanitizing untrusted text, and masking secrets."""

import json
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console import text
from raft_console.secret import Secret, mask_secrets

ANY_TEXT = st.text(st.characters() | st.sampled_from("\x1b\x9b\u202e\u2028\ud800\r\n\t[]"))


@given(ANY_TEXT)
def test_a_sanitized_line_has_no_control_characters(raw_text):
    sanitized = text.sanitize_line(raw_text)
    assert not {unicodedata.category(character) for character in sanitized} & {"Cc", "Cs", "Zl", "Zp"}
    assert "\u202e" not in sanitized


@pytest.mark.parametrize("plain_text", ["[/", "[infra] up", "研发 🚀", "👩‍💻"])
def test_ordinary_text_is_unchanged(plain_text):
    assert text.sanitize_line(plain_text) == plain_text


def test_a_clear_screen_escape_is_made_visible():
    assert text.sanitize_line("\x1b[2Jmei") == "␛[2Jmei"


@given(st.text())
def test_escaped_json_decodes_to_the_same_value(raw_text):
    assert json.loads(text.escape_unsafe_json(json.dumps(raw_text, ensure_ascii=False))) == raw_text


def test_secrets_are_masked_in_any_text():
    secret = Secret('a webhook "secret" of some length')
    unmasked = f"{secret} {secret!r} {json.dumps(secret.reveal())} sk_agent_{'ab' * 32}"
    assert mask_secrets(unmasked) == '[secret] [secret] "[secret]" [secret]'
