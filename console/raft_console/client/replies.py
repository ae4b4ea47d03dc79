"""The types that `Api` returns, and the validation of Raft's JSON against them."""

from functools import cached_property
from typing import Any, NamedTuple

from raft_console.protocol import json_codec
from raft_console.protocol.api_errors import UnexpectedResponseError
from raft_console.protocol.chat import Mention
from raft_console.protocol.hints import Hint
from raft_console.protocol.json_codec import Json


def convert_response[T](body: Any, schema: type[T]) -> T:
    """Convert the `body` of a successful response to `schema`, or raise `UnexpectedResponseError`."""
    value = json_codec.convert_or_none(body, schema)
    if value is None:
        raise UnexpectedResponseError(200)
    return value


def convert_valid_items[T](items: Any, schema: type[T]) -> list[T]:
    """Convert each element of the JSON array `items` to `schema`, and skip those that do not match."""
    converted = (json_codec.convert_or_none(item, schema) for item in convert_response(items, list))
    return [item for item in converted if item is not None]


class Reply[T]:
    """A successful response, both as the JSON that Raft sent (`raw`) and as a typed `value`.

    Validation is deferred until `value` is read, so that a caller can record that Raft applied a request
    even if the body of its response is malformed.
    """

    def __init__(self, raw: Json, schema: type[T]) -> None:
        self.raw = raw
        self._schema = schema

    @cached_property
    def value(self) -> T:
        """Raises `UnexpectedResponseError` if `raw` does not match the schema."""
        return convert_response(self.raw, self._schema)


class HintsReply(NamedTuple):
    """The reply to `GET /wake-hints`."""

    hints: list[Hint]
    # Every item as Raft sent it, including the malformed ones that `hints` omits.
    raw_items: list[Any]


class MentionsReply(NamedTuple):
    """The reply to `GET /mentions`, without its malformed items."""

    mentions: list[Mention]
    has_more: bool


class SendReply(NamedTuple):
    """The reply to `POST /v2/send`."""

    raw: Json

    @property
    def is_sent(self) -> bool:
        """Whether this request posted the message."""
        return self.raw.get("state") == "sent"

    @property
    def is_held(self) -> bool:
        """Whether the message was not posted because the conversation has newer messages."""
        return self.raw.get("state") == "held"

    @property
    def is_committed(self) -> bool:
        """Whether an earlier request with the same idempotency key posted the message."""
        return self.raw.get("state") == "committed"

    @property
    def is_not_found(self) -> bool:
        """Whether Raft has no message with the idempotency key."""
        return self.raw.get("state") == "not_found"


class ActivityReply(NamedTuple):
    """The reply to `POST /activity`. A count is None if Raft omitted it."""

    raw: Json

    @property
    def accepted_count(self) -> int | None:
        return self.raw.get("acceptedCount")

    @property
    def rejected_count(self) -> int | None:
        return self.raw.get("rejectedCount")
