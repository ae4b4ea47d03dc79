"""With any response of a chat endpoint, an ask ends in an answer or a visible failure."""

import gzip
import json
from copy import deepcopy

import pytest
from starlette.responses import JSONResponse, Response

from tests.sample_agent.mock_chat_server import build_body, build_call_body, build_tool_call

ANSWER = "It is in eu-2."
REPLY_JSON = json.dumps({"name": "reply", "arguments": {"text": ANSWER}})


def build_gzip_response(data, status=200):
    return Response(gzip.compress(data), status, {"content-encoding": "gzip"})


@pytest.fixture
def run_ask(driver, chat_server, post_message):
    """Return a function that starts the agent with one unread DM, and waits until it is idle."""

    async def start_and_wait(*responses, **settings):
        chat_server.responses = list(responses)
        post_message("dm:@mei", "Where is the canary?")
        await driver.start(chat_server.create_brain(), **settings)
        await driver.wait_until_idle()

    return start_and_wait


def get_run_reports(driver):
    return "\n".join(driver.list_progress_texts("run", "dm:@mei"))


USABLE_RESPONSES = {
    "refusal": build_body(refusal=ANSWER),
    "refusal part": build_body([{"type": "refusal", "refusal": ANSWER}]),
    "text parts": build_body([{"type": "text", "text": "It is "}, {"type": "text", "text": "in eu-2."}]),
    "reasoning parts": build_body(
        [
            {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
            {"type": "reasoning", "text": "Hmm."},
            {"type": "text", "text": ANSWER},
        ]
    ),
    "reasoning fields": build_body(ANSWER, reasoning="Hmm.", reasoning_content="Hmm.", tool_calls=[]),
    "null error": build_body(ANSWER) | {"error": None},
    "gzip": build_gzip_response(json.dumps(build_body(ANSWER)).encode()),
    "opening tag in the prompt": f"They ask about the canary.\n</think>\n\n{ANSWER}",
    "reasoning in a reply call": build_call_body("reply", text=f"<think>Hmm.</think>{ANSWER}"),
    "call as JSON": REPLY_JSON,
    "call in tags": f"<think>Hmm.</think>\n<tool_call>\n{REPLY_JSON}\n</tool_call>",
    "function_call": build_body(function_call={"name": "reply", "arguments": json.dumps({"text": ANSWER})}),
}


@pytest.mark.parametrize("name", USABLE_RESPONSES)
async def test_only_the_answer_in_a_response_is_posted(driver, run_ask, name):
    await run_ask(USABLE_RESPONSES[name], "", most_attempts=1)
    assert driver.list_replies() == [ANSWER]
    assert driver.list_outcomes() == ["done"]


UNUSABLE_RESPONSES = {
    "null content at the token limit": (build_body(None, "length"), "token limit"),
    "untagged reasoning at the token limit": (build_body("Okay, the user asks", "length"), "token limit"),
    "empty": (build_body(" \n"), "no answer"),
    "only a reasoning field": (build_body("", reasoning="Hmm."), "no answer"),
    "only a reasoning block": ("<think>Hmm.</think>", "no answer"),
    "unclosed reasoning block": ("<think>Hmm.", "reasoning"),
    "call after prose": (f"Let me answer. {REPLY_JSON}", "tool call"),
    "call in a reply call": (build_call_body("reply", text=REPLY_JSON), "tool call"),
    "call as a part": (build_body([{"type": "text", "text": "Wait."}, {"type": "tool_use"}]), "tool call"),
    "call that the server dropped": (build_body("Let me look.", "tool_calls"), "tool call"),
    "reply with wrong arguments": (build_call_body("reply", message=ANSWER), "unknown field"),
    "over Raft's limit": ("x" * 40_000, "limit"),
}


@pytest.mark.parametrize("name", UNUSABLE_RESPONSES)
async def test_an_unusable_response_is_requested_again_and_then_fails_the_run(
    driver, chat_server, run_ask, name
):
    response, reason = UNUSABLE_RESPONSES[name]
    await run_ask(response, most_attempts=1)
    assert driver.list_replies() == []
    assert "Set aside" in get_run_reports(driver)
    assert reason in get_run_reports(driver)
    assert reason in chat_server.get_last_messages("system")[0]["content"]


async def test_an_answer_follows_one_response_with_null_content(driver, run_ask):
    await run_ask(build_body(None, "length"), ANSWER)
    assert driver.list_replies() == [ANSWER]
    assert driver.list_outcomes() == ["done"]


ERROR = {"message": "upstream failed", "code": 502}
ERROR_RESPONSES = {
    "error object": ({"error": ERROR}, "an error: upstream failed"),
    "error string": ({"error": "upstream failed"}, "an error: upstream failed"),
    "error beside a choice": (build_body("It is") | {"error": ERROR}, "an error: upstream failed"),
    "error in a choice": ({"choices": [{"message": {"content": "It"}, "error": ERROR}]}, "upstream failed"),
    "aborted": (build_body("It is", "abort"), "abort"),
    "content filter": (build_body("It is", "content_filter"), "content_filter"),
    "no quota": (JSONResponse({"error": {"code": "insufficient_quota"}}, 429), "insufficient_quota"),
    "gzip error": (build_gzip_response(b"no such model", 404), "404: no such model"),
    "invalid gzip": (Response(b"plain", 200, {"content-encoding": "gzip"}), "decompressed"),
    "oversized gzip": (build_gzip_response(b" " * 5_000_000), "over 4 MiB"),
}


@pytest.mark.parametrize("name", ERROR_RESPONSES)
async def test_an_error_fails_the_run_with_its_reason(driver, run_ask, name):
    response, reason = ERROR_RESPONSES[name]
    await run_ask(response, most_attempts=1)
    assert driver.list_replies() == []
    assert "Set aside" in get_run_reports(driver)
    assert reason in get_run_reports(driver)


async def test_an_empty_response_after_a_lookup_does_not_end_the_ask(driver, run_ask):
    lookup = build_call_body("read_memory", path="notes/a.md")
    await run_ask(build_call_body("reply", text="On it."), lookup, "", ANSWER)
    assert driver.list_replies() == ["On it.", ANSWER]


async def test_an_empty_response_ends_a_run_that_has_answered(driver, run_ask):
    note = build_call_body("write_memory", path="notes/a.md", text="eu-2")
    await run_ask(build_call_body("reply", text=ANSWER), note, "")
    assert driver.list_replies() == [ANSWER]
    assert driver.list_outcomes() == ["done"]


@pytest.mark.parametrize("headers", [{"retry-after": "20"}, {"retry-after-ms": "20000"}])
async def test_retry_after_delays_every_conversation_and_uses_no_attempt(
    driver, chat_server, post_message, headers
):
    chat_server.responses = [Response("slow down", 429, headers), ANSWER]
    post_message("dm:@mei", "Where is the canary?")
    await driver.start(chat_server.create_brain(), most_attempts=1)
    await driver.wait_until(lambda: "20 s" in get_run_reports(driver))
    post_message("dm:@bo", "And the other one?", "bo")
    await driver.fast_forward_until(lambda: driver.list_replies() and driver.list_replies("dm:@bo"))
    assert driver.list_replies() == [ANSWER]
    assert min(chat_server.request_times[1:]) >= chat_server.request_times[0] + 20


@pytest.mark.parametrize(
    ("headers", "expected_report"), [({}, "Set aside"), ({"retry-after": "30"}, "run 13 done")]
)
async def test_only_an_endpoint_that_names_a_delay_is_retried_without_limit(
    driver, chat_server, post_message, headers, expected_report
):
    chat_server.responses = [*[Response("Loading model", 503, headers)] * 12, ANSWER]
    post_message("dm:@mei", "Where is the canary?")
    await driver.start(chat_server.create_brain(), most_attempts=1)
    await driver.fast_forward_until(lambda: expected_report in get_run_reports(driver), step_seconds=10)
    assert len(chat_server.requests) > 3


SIGNED_BODY = build_body(
    "I will look.",
    "tool_calls",
    reasoning_content="Two things to do.",
    tool_calls=[
        build_tool_call("read_memory", {"path": "notes/a.md"}, "call_a", extra_content={"signature": "c2ln"}),
        build_tool_call("announce", {"target": "#general", "text": "Looking."}, "call_b"),
    ],
)
SIGNED_MESSAGE = SIGNED_BODY["choices"][0]["message"]


async def test_an_assistant_message_is_sent_back_unchanged_after_a_restart(driver, chat_server, run_ask):
    await run_ask(SIGNED_BODY, ANSWER)
    await driver.kill()
    await driver.view.resolve_call(1, approved=True)
    await driver.start(chat_server.create_brain())
    await driver.wait_until_idle()
    assert driver.list_replies() == [ANSWER]
    assert chat_server.get_last_messages("assistant") == [SIGNED_MESSAGE]
    assert [result["tool_call_id"] for result in chat_server.get_last_messages("tool")] == [
        "call_a",
        "call_b",
    ]

    await driver.send_and_get_reply("And now?")
    assert chat_server.get_last_messages("assistant")[0] == SIGNED_MESSAGE


async def test_another_model_is_not_sent_the_provider_fields(driver, chat_server, run_ask):
    await run_ask(SIGNED_BODY, ANSWER, permissions={"announce": "allow"})
    await driver.kill()
    await driver.start(chat_server.create_brain("other"))
    await driver.send_and_get_reply("And now?")
    assert "c2ln" in json.dumps(chat_server.requests[-2])
    assert "c2ln" not in json.dumps(chat_server.requests[-1])
    assert len(chat_server.get_last_messages("tool")) == 2


async def test_malformed_tool_calls_are_sent_back_in_a_valid_form(chat_server, run_ask):
    body = deepcopy(SIGNED_BODY)
    body["choices"][0]["message"]["tool_calls"] = [
        {"function": {"name": "read_memory", "arguments": "{not json"}},
        {"id": "", "function": {"name": "read_memory", "arguments": {"path": "notes/a.md"}}},
    ]
    await run_ask(body, ANSWER)
    (message,) = chat_server.get_last_messages("assistant")
    call_ids = [call["id"] for call in message["tool_calls"]]
    assert len(set(call_ids)) == 2
    assert call_ids == [result["tool_call_id"] for result in chat_server.get_last_messages("tool")]
    assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in message["tool_calls"])


async def test_a_refused_text_answer_is_not_sent_back_as_a_tool_call(chat_server, run_ask):
    await run_ask(build_body(ANSWER, reasoning_content="Hmm."), permissions={"reply": "deny"})
    assert chat_server.get_last_messages("assistant") == [{"role": "assistant", "content": ANSWER}]
    assert "deny" in chat_server.get_last_messages("user")[-1]["content"]
