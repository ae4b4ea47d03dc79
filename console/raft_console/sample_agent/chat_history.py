"""Converts the entries of runs to the messages of a chat completion request.

A call entry that a model requested has an `origin`, with the key `model` and, for a tool call, its `id`.
The first call of each assistant message also has that `message`. Some servers reject a request unless that
message is sent back with its reasoning and signatures.
"""

from collections.abc import Iterator

from raft_console.protocol import json_codec
from raft_console.protocol.json_codec import Json


def build_messages(run: Json, model: str) -> Iterator[Json]:
    """Yield the chat messages for the transcript and entries of `run`, as `model` should receive them."""
    transcript_length = len(run["transcript"])
    requested_call_ids: set[str] = set()
    for index, entry in enumerate([*run["transcript"], *run["entries"]]):
        origin = entry.get("origin", {})
        if entry["type"] != "call":
            speaker = entry["sender"] if entry["type"] == "message" else f"({entry['type']})"
            yield {"role": "user", "content": f"{speaker}: {entry['text']}"}
        elif origin.get("model") == model and "id" in origin:
            if "message" in origin:
                requested_call_ids = {call["id"] for call in origin["message"]["tool_calls"]}
                yield origin["message"]
            # A truncated transcript can start with results whose assistant message is gone.
            if origin["id"] in requested_call_ids:
                yield _build_tool_result(origin["id"], entry)
        elif is_text_answer(entry) or (index < transcript_length and is_accepted_reply(entry)):
            yield from _build_text_answer(entry)
        else:
            yield from _build_foreign_call(create_call_id(index), entry)


def create_call_id(index: int) -> str:
    """Return an id for the call at `index`. Some servers accept only an id of nine letters and digits."""
    return f"c{index:08}"


def is_accepted_reply(entry: Json) -> bool:
    return entry.get("tool") == "reply" and bool(entry["result"]["ok"])


def is_text_answer(entry: Json) -> bool:
    """True for a `reply` call that was created from a model's plain text."""
    return "origin" in entry and "id" not in entry["origin"]


def _build_text_answer(entry: Json) -> Iterator[Json]:
    """Represent a `reply` call as plain assistant text, followed by the error if it was refused."""
    yield {"role": "assistant", "content": entry["arguments"]["text"]}
    if not entry["result"]["ok"]:
        yield {"role": "user", "content": f"(not posted): {entry['result']['error']}"}


def _build_foreign_call(call_id: str, entry: Json) -> Iterator[Json]:
    """Represent a call of another brain or model, without provider-specific fields."""
    function = {"name": entry["tool"], "arguments": json_codec.dumps(entry["arguments"])}
    call = {"id": call_id, "type": "function", "function": function}
    yield {"role": "assistant", "content": "", "tool_calls": [call]}
    yield _build_tool_result(call_id, entry)


def _build_tool_result(call_id: str, entry: Json) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": json_codec.dumps(entry["result"])}
