"""Reasoning and tool calls in a model's text are never part of its answer."""

import re
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raft_console.sample_agent import model_text
from raft_console.sample_agent.model_text import (
    UnusableResponseError,
    check_answer,
    parse_tool_calls,
    remove_reasoning,
)
from tests.support.regex_steps import CountingMatcher
from tests.support.work import has_linear_work

REASONING_TAGS = [
    ("<think>", "</think>"),
    ("<Thinking>", "</Thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),
]
CALL = '{"name": "reply", "arguments": {"text": "hi"}}'
FRAGMENTS = st.lists(st.sampled_from(["`", "```", "\n", " ", "{", '"', "<", "x", CALL])).map("".join)


@given(st.sampled_from(REASONING_TAGS), st.booleans(), FRAGMENTS, FRAGMENTS)
def test_reasoning_is_removed_whatever_it_contains(tags, has_start_tag, reasoning, answer):
    start_tag = tags[0] if has_start_tag else ""
    assert remove_reasoning(f"{start_tag}{reasoning}\n{tags[1]}\n{answer}") == answer.strip()


def test_every_reasoning_block_and_the_end_token_are_removed():
    assert remove_reasoning("<think>a</think>One. <think>b</think>Two.<|im_end|>") == "One. Two."


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps reasoning in `<think>` and `</think>`, and calls in `<tool_call>`.",
        'Split it:\n```python\ntext.split("</think>")\nschedule(interval=5)\n```',
        '{"name": "scout", "version": "1.0"}',
        '{"name": "schedule", "enabled": true}',
        '{"name": "get_weather", "description": "Weather", "parameters": {}}',
        'For example:\n```json\n{"name": "get_weather", "arguments": {}}\n```',
        "I will reply (briefly) and schedule it. In F#, write f <| x |> g.",
        "[1, 2]",
        "42",
    ],
)
def test_an_answer_that_resembles_markup_is_unchanged(text):
    assert remove_reasoning(text) == text
    assert parse_tool_calls(text) == []
    check_answer(text)


@pytest.mark.parametrize(
    ("text", "call_count"),
    [
        (f"```json\n{CALL}\n```", 1),
        (f"[TOOL_CALLS][{CALL}, {CALL}]", 2),
        (f"<tool_call>{CALL}</tool_call>\n<tool_call>{CALL}", 2),
        (f'{{"type": "function", "function": {CALL}}}', 1),
        ('<|python_tag|>{"name": "reply", "parameters": {"text": "hi"}}', 1),
    ],
)
def test_text_that_is_only_json_calls_is_parsed(text, call_count):
    assert parse_tool_calls(text) == [{"name": "reply", "arguments": {"text": "hi"}}] * call_count


@pytest.mark.parametrize(
    "text",
    [
        CALL[:-3],
        CALL.replace('"', "'"),
        f"Sure:\n```json\n{CALL}\n```",
        'Checking. {"name": "get_weather", "arguments": {}}',
        '{"tool": "reply", "text": "hi"}',
        '{"reply": {"text": "hi"}}',
        '[follow_up(seconds=60, note="x")]',
        '```python\nreply(text="hi")\n```',
        'Sure.\n```tool_code\nprint(reply(text="hi"))\n```',
        "<function=reply><parameter=text>hi</parameter></function>",
        "<tool_call>reply<arg_key>text</arg_key>",
        '[TOOL_CALLS]reply[ARGS]{"text": "hi"}',
        "<|tool_call>call:reply{text:hi}<tool_call|>",
        "<｜tool▁calls▁begin｜>reply",
        "<|channel|>commentary to=functions.reply",
        "Action: reply\nAction Input: hi",
    ],
)
def test_any_other_call_is_rejected(text):
    assert parse_tool_calls(text) == []
    with pytest.raises(UnusableResponseError):
        check_answer(text)


# Each input is a prefix, and a unit that is repeated.
REPEATED_MARKUP = [
    ("", "<think></think>"),
    ("", "</think>"),
    ("", "`"),
    ("", "```a\n</think>\n"),
    ("```\n", "`a\n"),
    ("", '"name":"'),
    ('"name"', " "),
    ("reply(", "a"),
    ("", "reply( "),
    ("", "<|a"),
    ("", "["),
    ("", "{} "),
]


def build_repeated_markup(prefix, unit, length):
    return prefix + unit * (length // len(unit)) + "\nDone."


def assert_text_is_an_answer(text):
    assert remove_reasoning(text).endswith("Done.")
    assert parse_tool_calls(text) == []
    check_answer(text)


@pytest.mark.parametrize(("prefix", "unit"), REPEATED_MARKUP)
def test_repeated_markup_takes_linear_work(prefix, unit):
    assert has_linear_work(assert_text_is_an_answer, partial(build_repeated_markup, prefix, unit))


def test_repeated_markup_takes_linear_regex_steps():
    """`has_linear_work` cannot see inside `re`. Twice the length would quadruple a quadratic scan's steps."""
    patterns = [value for value in vars(model_text).values() if isinstance(value, re.Pattern)]
    assert patterns
    for pattern in patterns:
        matcher = CountingMatcher(pattern)
        for prefix, unit in REPEATED_MARKUP:
            short_step_count = matcher.count_steps(build_repeated_markup(prefix, unit, 120), "finditer")
            long_step_count = matcher.count_steps(build_repeated_markup(prefix, unit, 240), "finditer")
            assert long_step_count <= 2.5 * short_step_count, (pattern.pattern, prefix, unit)
