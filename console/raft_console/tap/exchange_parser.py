"""Converting a captured call to the exchanges that are recorded, with every secret removed."""

import re
import zlib
from collections.abc import Iterator
from urllib.parse import parse_qsl

import brotli
from msgspec.structs import replace

from raft_console.journal.recorder import truncate_body
from raft_console.protocol import hints, json_codec, push
from raft_console.protocol.call_summaries import CallSummary, DeliveredItem, summarize_call
from raft_console.protocol.exchanges import Effect, Exchange, classify_effect, compute_caller_id
from raft_console.protocol.rules import API_PREFIX
from raft_console.secret import MASK, mask_secrets, register_secret
from raft_console.tap.captured_call import MAX_BODY_BYTES, CapturedBody, CapturedCall, Headers, get_header

# Queries and bodies are recorded only for these routes. Any other route may carry a secret of Raft's.
_RECORDED_ROUTES = re.compile(
    r"/(|context|server|events|history|search|mentions|activity|resolve-channel|(v2/)?send|threads(/\w+)?"
    r"|wake-hints(/stream)?|inbox/\w+|tasks(/[\w-]+)?|messages/[^/]+/(resolve|reactions))"
)
# A URL with no query matches too, with an empty `query` group, so that no text is scanned twice.
_URL_WITH_QUERY = re.compile(
    r"(?P<base>https?:(?:\\?/){2}[^\s\"?]++\??)(?P<query>(?:[^\s\"\\]|\\u0026|\\/)*+)"
)
_SENSITIVE_QUERY = re.compile("sig|token|credential|secret|key", re.IGNORECASE)
_MIN_MASKED_TOKEN_LENGTH = 8
# Makes zlib detect a gzip or zlib header.
_AUTO_DETECT_WBITS = zlib.MAX_WBITS | 32


def get_bearer_token(call: CapturedCall) -> str:
    return get_header(call.request_headers, b"authorization").rpartition(" ")[2]


def register_relayed_secret(call: CapturedCall) -> None:
    """If `call` registers a webhook, mask its secret from now on."""
    if call.method != b"PUT" or b"/push-webhook" not in call.target:
        return
    body = _parse_json(_decode_body(call.request, call.request_headers))
    if isinstance(body, dict) and isinstance(body.get("secret"), str):
        register_secret(body["secret"])


def parse_exchanges(call: CapturedCall, origin: str) -> Iterator[Exchange]:
    """Yield one exchange for `call`, or one for each hint and heartbeat if it holds a stream's frames."""
    token = get_bearer_token(call)
    path, separator, query = _mask_text(call.target.decode("latin-1"), token).partition("?")
    exchange = _create_exchange(call, origin + path, token)
    route = exchange.path
    is_content_recorded = API_PREFIX in path and bool(_RECORDED_ROUTES.fullmatch(route))
    exchange.url += separator
    if query:
        exchange.url += query if is_content_recorded else "…"

    request_text = ""
    reply_text = ""
    if is_content_recorded:
        request_text = _mask_text(_decode_body(call.request, call.request_headers), token)
    # On any route, the body of a rejection supplies the error code for the summary.
    if is_content_recorded or exchange.was_rejected:
        reply_text = _mask_text(_decode_body(call.reply, call.reply_headers), token)
    request_json = _parse_json(request_text)
    parameters = parse_qsl(query, keep_blank_values=True)
    exchange.effect = classify_effect(exchange.method, route, parameters, request_json)

    if call.stream_phase == "frames":
        if is_content_recorded:
            yield from _parse_frames(exchange, reply_text)
        return
    if call.stream_phase:
        exchange.summary = CallSummary(stream=call.stream_phase)
    else:
        exchange.summary = summarize_call(route, call.status, request_json, _parse_json(reply_text))
    if exchange.was_rejected:
        exchange.retry_after = push.parse_retry_after(get_header(call.reply_headers, b"retry-after"), call.at)
    exchange.request = _format_recorded_body(call.request, request_text)
    exchange.reply = _format_recorded_body(call.reply, reply_text if is_content_recorded else "")
    yield exchange


def _create_exchange(call: CapturedCall, url: str, token: str) -> Exchange:
    """Return an exchange with the call's metadata. Its effect is a placeholder, and it has no bodies."""
    exchange = Exchange(call.at, call.method.decode(), url, Effect.WRITES, call.status, call.duration_seconds)
    exchange.error = call.error
    exchange.was_sent = call.was_sent
    exchange.caller = compute_caller_id(token, get_header(call.request_headers, b"user-agent"))
    return exchange


def _parse_frames(exchange: Exchange, text: str) -> Iterator[Exchange]:
    """Yield a copy of `exchange` for each hint in `text`, and for each frame with no data (a heartbeat)."""
    for frame in text.split("\n\n"):
        data_lines = [line for line in frame.split("\n") if line.startswith("data:")]
        data = "\n".join(line.removeprefix("data:").strip() for line in data_lines)
        if not data:
            yield replace(exchange, summary=CallSummary(stream="heartbeat"))
        elif hint := hints.parse_hint(data):
            item = DeliveredItem(hint.message_id or "", hint.seq, hint.address)
            summary = CallSummary(stream="hint", delivered=(item,))
            yield replace(exchange, summary=summary, reply=truncate_body(data))


def _decode_body(body: CapturedBody, headers: Headers) -> str:
    """Return the body as text, or "" if it exceeds MAX_BODY_BYTES or cannot be decompressed."""
    data = b"".join(body.chunks)
    if not data:
        return ""
    encoding = get_header(headers, b"content-encoding").lower() or "identity"
    try:
        if encoding in ("gzip", "deflate"):
            data = zlib.decompressobj(_AUTO_DETECT_WBITS).decompress(data, MAX_BODY_BYTES + 1)
        elif encoding == "br":
            data = brotli.Decompressor().process(data, output_buffer_limit=MAX_BODY_BYTES + 1)
        elif encoding != "identity":
            return ""
    except zlib.error, brotli.error:
        return ""
    return data.decode(errors="replace") if len(data) <= MAX_BODY_BYTES else ""


def _mask_text(text: str, token: str) -> str:
    """Mask `token`, the query of each signed URL, and every registered secret."""
    if len(token) >= _MIN_MASKED_TOKEN_LENGTH:
        text = text.replace(token, MASK)
    if "?" in text:
        text = _URL_WITH_QUERY.sub(_mask_sensitive_query, text)
    return mask_secrets(text)


def _mask_sensitive_query(url: re.Match[str]) -> str:
    return url["base"] + MASK if _SENSITIVE_QUERY.search(url["query"]) else url[0]


def _parse_json(text: str) -> object:
    """Return None if `text` is empty or is not JSON."""
    try:
        return json_codec.loads(text) if text else None
    except ValueError:
        return None


def _format_recorded_body(body: CapturedBody, text: str) -> str:
    """Return `text`, truncated. If it is empty although `body` is not, return a note of the body's size."""
    if text:
        return truncate_body(text)
    return f"({body.size:,} bytes were not kept)" if body.size else ""
