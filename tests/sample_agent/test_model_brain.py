"""The sample agent with a model, against a mock chat server."""

import asyncio
import json
import os

import pytest
from starlette.responses import JSONResponse, Response

from raft_console.credentials import secret_store
from raft_console.errors import ConsoleError, RefusedError
from raft_console.sample_agent.chat_endpoint import ChatEndpoint
from raft_console.secret import Secret
from tests.support.isolation import COMMAND
from tests.support.polling import wait_until

API_KEY = "model-key-0123456789abcdef"


def build_raw_call_body(name, arguments):
    """Return a minimal body with one tool call, whose `arguments` are sent as they are."""
    tool_call = {"id": "x", "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"message": {"tool_calls": [tool_call]}}]}


async def test_a_plain_answer_is_the_reply_and_chatter_is_only_context(
    driver, chat_server, post_message, sandbox
):
    chat_server.responses = ["<think>They greet me.</think>\nHello.", "Noon."]
    await driver.start(chat_server.create_brain(), instructions="Be brief.")
    assert await driver.send_and_get_reply("@scout hi", "#ops") == "Hello."
    post_message("#ops", f"lunch is at noon {sandbox.key.token.reveal()}", "bo")
    await driver.wait_until_idle()
    assert await driver.send_and_get_reply("@scout when?", "#ops") == "Noon."
    await driver.wait_until_idle()
    assert len(chat_server.requests) == 2
    assert chat_server.authorization_headers[0] is None
    assert chat_server.requests[0]["model"] == "tiny"
    system_prompt, *chat_texts = (message["content"] for message in chat_server.requests[1]["messages"])
    assert "Be brief." in system_prompt
    assert chat_texts == ["mei: @scout hi", "Hello.", "bo: lunch is at noon [secret]", "mei: @scout when?"]


async def test_tool_calls_obey_the_permissions_and_their_results_are_sent_back(driver, chat_server):
    note = {"path": "notes/a.md", "text": "eu-2"}
    chat_server.responses = [
        build_raw_call_body("reply", '{"text": "On it."}'),
        build_raw_call_body("write_memory", "{not json"),
        build_raw_call_body("write_memory", note),
        build_raw_call_body("follow_up", '{"seconds": 5, "note": "x"}'),
        "Saved.",
    ]
    await driver.start(chat_server.create_brain(), permissions={"follow_up": "deny"})
    await driver.send_and_get_reply("remember eu-2")
    await driver.wait_until_idle()
    assert driver.list_replies() == ["On it.", "Saved."]
    last_request = chat_server.requests[-1]
    results = [
        json.loads(message["content"]) for message in last_request["messages"] if message["role"] == "tool"
    ]
    assert [result["ok"] for result in results] == [True, False, True, False]
    offered_tools = {tool["function"]["name"] for tool in last_request["tools"]}
    assert "write_memory" in offered_tools
    assert "follow_up" not in offered_tools


async def test_text_after_a_reply_call_is_not_posted(driver, chat_server):
    chat_server.responses = [build_raw_call_body("reply", '{"text": "Hello."}'), "I have replied."]
    await driver.start(chat_server.create_brain())
    await driver.send_and_get_reply("hi")
    await driver.wait_until_idle()
    assert driver.list_replies() == ["Hello."]


@pytest.mark.parametrize(("permission", "outcome"), [("deny", "done"), ("ask", "parked")])
async def test_a_plain_answer_needs_permission_to_reply(
    driver, chat_server, post_message, permission, outcome
):
    post_message("dm:@mei", "hi")
    await driver.start(chat_server.create_brain(), permissions={"reply": permission})
    await driver.wait_until_idle()
    assert driver.list_replies() == []
    assert driver.list_outcomes() == [outcome]


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (Response("no such key: shortkey", 401), r"401: no such key: \[secret\] Check the key"),
        (Response(None, 307, {"location": "/elsewhere"}), "answered 307"),
        (Response("<html>"), "not a chat completion"),
        (JSONResponse({"choices": []}), "not a chat completion"),
        (Response("x" * 5_000_000), "over 4 MiB"),
    ],
)
async def test_an_invalid_response_raises_with_the_reason(chat_server, response, expected_message):
    chat_server.responses = [response]
    await chat_server.endpoint.load_api_key({"MODEL_API_KEY": "shortkey"})
    with pytest.raises(ConsoleError, match=expected_message):
        await chat_server.endpoint.request_completion({})


async def test_the_keyring_has_a_key_for_each_host(chat_server, monkeypatch):
    async def read_secret(name):
        return Secret(API_KEY) if name == f"model key for {chat_server.origin}" else None

    monkeypatch.setattr(secret_store, "read_secret", read_secret)
    await chat_server.endpoint.load_api_key({})
    await chat_server.endpoint.request_completion({})
    assert chat_server.authorization_headers == [f"Bearer {API_KEY}"]


@pytest.mark.parametrize(
    ("url", "key"), [("http://models.invalid/v1", API_KEY), ("https://models.invalid", "a\nb")]
)
async def test_a_key_that_cannot_be_sent_safely_is_refused_before_any_request(url, key):
    with pytest.raises(RefusedError) as error:
        await ChatEndpoint(url, 1).load_api_key({"MODEL_API_KEY": key})
    assert key not in str(error.value)


@pytest.mark.parametrize("options", [["--model", "m"], ["--model", "m", "--model-url", "u", "--brain", "b"]])
async def test_an_invalid_combination_of_model_options_is_a_usage_error(run_cli, options):
    assert (await run_cli("agent", "run", *options)).exit_code == 2


async def test_the_command_replies_with_the_model_and_never_prints_the_api_key(chat_server, post_message):
    chat_server.responses = [Response(f"busy, {API_KEY}", 503), f"My key is {API_KEY}", "I cannot say."]
    channel = post_message("dm:@mei", "hi").channel
    arguments = ["--debug", "agent", "run", "--model", "tiny", "--model-url", f"{chat_server.origin}/v1"]
    environment = os.environ | {"MODEL_API_KEY": API_KEY}
    process = await asyncio.create_subprocess_exec(
        COMMAND, *arguments, env=environment, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    try:
        await wait_until(lambda: channel.posts[1:])
    finally:
        process.terminate()
        stdout, _ = await process.communicate()
    output = stdout.decode()
    assert channel.posts[1].content == "I cannot say."
    assert chat_server.authorization_headers[0] == f"Bearer {API_KEY}"
    assert "answered 503: busy, [secret]" in output
    assert API_KEY not in output
