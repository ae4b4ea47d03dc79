"""A mock OpenAI-compatible chat server, and builders for its response bodies."""

import json

from starlette.requests import Request
from starlette.responses import JSONResponse

from raft_console.sample_agent.model_brain import ModelBrain


def build_body(content=None, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, **fields}
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish_reason}]}


def build_tool_call(name, arguments, call_id="call_1", **fields):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": call_id, "type": "function", "function": function, **fields}


def build_call_body(name, **arguments):
    return build_body(None, "tool_calls", tool_calls=[build_tool_call(name, arguments)])


class MockChatServer:
    """Returns `responses` in order, and then repeats the last.

    A response is a Starlette response, a JSON body, or a string, which is the content of a completion.
    """

    def __init__(self, clock):
        self.clock = clock
        self.responses = ["Hello."]
        self.requests = []
        self.request_times = []
        self.authorization_headers = []
        # The `chat_server` fixture sets these: the server's origin, and a ChatEndpoint for it.
        self.origin = None
        self.endpoint = None

    async def handle_request(self, scope, receive, send):
        request = Request(scope, receive)
        assert request.url.path == "/v1/chat/completions"
        self.requests.append(await request.json())
        self.request_times.append(self.clock.now())
        self.authorization_headers.append(request.headers.get("authorization"))
        response = self.responses.pop(0) if len(self.responses) > 1 else self.responses[0]
        if isinstance(response, str):
            response = build_body(response)
        if isinstance(response, dict):
            response = JSONResponse(response)
        await response(scope, receive, send)

    def create_brain(self, model="tiny"):
        return ModelBrain(model, self.endpoint)

    def get_last_messages(self, role):
        """Return the messages with `role` in the latest request."""
        return [message for message in self.requests[-1]["messages"] if message["role"] == role]
