"""The functions that read remote text, each wrapped to take one string."""

import json
from contextlib import suppress

from raft_console import secret, text
from raft_console.asks import matcher
from raft_console.asks.transcript import Transcript
from raft_console.errors import ConsoleError
from raft_console.journal import filters
from raft_console.protocol import (
    activity,
    addressing,
    api_errors,
    call_summaries,
    chat,
    event_files,
    exchanges,
    hints,
    hooks,
    json_codec,
    messages,
    notices,
    presence,
    push,
    rules,
    targets,
    timestamps,
)
from raft_console.protocol.identity import Identity
from raft_console.sample_agent.rules_brain import RulesBrain
from raft_console.sandbox.errors import ApiError
from raft_console.sandbox.requests import parse_since
from raft_console.sandbox.workspace import Workspace
from raft_console.system.clock import Clock
from raft_console.tap.captured_call import CapturedCall
from raft_console.tap.exchange_parser import parse_exchanges
from raft_console.traffic.annotator import CallAnnotator
from raft_console.traffic.message_aggregator import MessageAggregator
from raft_console.ui import json_view, mail_view, markdown, styled_text

_AGENT = Identity("agent-1", "scout")


class _InstantClock:
    async def sleep(self, seconds):
        """Returns without suspending, so that a caller needs no event loop."""


def _build_event(content):
    return {"id": "m1", "seq": 1, "sender_name": "mei", "sender_type": "human", "content": content}


def _build_mail(content):
    mail = messages.parse_mail(_build_event(content), "#ops")
    assert mail.text == content
    return mail


def _find_asks(content):
    message = chat.build_chat_message(_build_mail(content), _AGENT, is_in_mentions_list=False)
    return matcher.find_asks(Transcript(0, [message], {}, 0, 0))


def _run_rules_brain(content):
    event = {"type": "message", "addressed": True, "senderType": "human", "sender": "mei", "text": content}
    run = {"agent": "scout", "entries": [event], "said": [], "timers": []}
    with suppress(StopIteration):
        RulesBrain(_InstantClock()).choose_calls(run).send(None)


def _evaluate_report(detail):
    event = {
        "eventId": "e1",
        "occurredAt": timestamps.format_timestamp(0),
        "status": "error",
        "detail": detail,
    }
    return activity.evaluate_batch(activity.build_envelope([event]), activity.Activity(), (), 0)


def _serve_error(detail):
    return presence.get_served_status(
        activity.Activity(state="error", detail=detail), 0, rules.PRESETS["source"]
    )


def _read_event_file(content):
    with suppress(ValueError):
        event_files.parse_activity_request(content)


def _check_target(content):
    with suppress(ConsoleError):
        targets.validate_target(content)


def _parse_since(content):
    with suppress(ApiError):
        parse_since(content)


def _post_to_sandbox(content):
    workspace = Workspace(Clock(), rules.PUBLISHED, 1)
    return workspace.post_message(workspace.open_channel(targets.parse_target("#ops")), "mei", content)


def _diagnose_tapped_send(content):
    """From the bytes of a refused send to its record, its findings and its line on screen."""
    call = CapturedCall(0, b"POST", f"{rules.API_PREFIX}/send".encode(), (), status=404)
    call.request.append_chunk(json.dumps({"target": content, "content": content + "?"}).encode())
    call.reply.append_chunk(json.dumps({"error": content}).encode())
    for exchange in parse_exchanges(call, "http://127.0.0.1"):
        MessageAggregator().process_call(CallAnnotator().annotate_exchange(exchange), _AGENT)


def _filter_text(content):
    return filters.matches_filter(filters.parse_filter('"a b" !word', ["text"]), {"text": content})


TEXT_READERS = {
    "scrub": secret.mask_secrets,
    "visible_lines": text.sanitize_lines,
    "copyable": text.sanitize_for_clipboard,
    "escape_unsafe": text.escape_unsafe_json,
    "without_controls": text.replace_control_characters,
    "markdown": markdown.render_markdown.__wrapped__,
    "prose": styled_text.build_paragraph,
    "preview": mail_view.format_preview,
    "json_view": lambda content: list(json_view.render_json("[" + content)),
    "json": json_codec.pretty_print,
    "json_string": lambda content: json_codec.pretty_print(json.dumps([content])),
    "event_file": _read_event_file,
    "target": _check_target,
    "time": timestamps.parse_timestamp,
    "retry_after": lambda content: push.parse_retry_after(content, 0),
    "hint": hints.parse_hint,
    "hook": lambda content: hooks.get_hook_status("PreToolUse", "mcp__" + content, ""),
    "error_reply": lambda content: api_errors.build_response_error(
        400, json.dumps({"error": content}).encode(), None
    ),
    "notice": lambda content: notices.verify_notice(content.encode(), content, secret.Secret("short")),
    "route": lambda content: exchanges.classify_effect("POST", content),
    "user_agent": lambda content: exchanges.compute_caller_id("key", content),
    "gist": lambda content: call_summaries.summarize_call(
        "/events", 200, None, {"events": [_build_event(content)]}
    ),
    "chatter": lambda content: addressing.is_chatter(_build_mail(content), _AGENT),
    "thanks": lambda content: chat.is_courtesy_reply(content, "scout"),
    "asks": _find_asks,
    "report": _evaluate_report,
    "served_error": _serve_error,
    "rules_brain": _run_rules_brain,
    "filter": _filter_text,
    "tapped_send": _diagnose_tapped_send,
    "sandbox_post": _post_to_sandbox,
    "sandbox_since": _parse_since,
}
