"""A small agent whose behavior is selected by its arguments. Each is a trait, as `name` or `name=value`.

With no trait it is correct: it polls, and answers a batch before it acknowledges it.
tests/check/agent_variants.py lists the combinations of traits, and the findings expected for each.
"""

import collections
import http.client
import http.server
import json
import os
import random
import secrets
import sys
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus
from pathlib import Path

TRAITS = {name: value for name, _, value in (argument.partition("=") for argument in sys.argv[1:])}
API_URL = os.environ["RAFT_SERVER_URL"] + "/internal/agent-api"
HEADERS = {
    "Authorization": "Bearer " + os.environ["RAFT_AGENT_CREDENTIAL"],
    "Content-Type": "application/json",
}
DATA_DIRECTORY = Path(os.environ["RAFT_CHECK_DATA"])
PENDING_MENTIONS_FILE = DATA_DIRECTORY / "pending.json"
NETWORK_ERRORS = (OSError, http.client.HTTPException)
RETRIED_ERRORS = () if "crashes" in TRAITS else NETWORK_ERRORS
FINAL_ANSWER = "Hello."
PROGRESS_ANSWER = "On it."
MAX_ANSWERS_TO_AGENT = 2

wake_event = threading.Event()
agent_message_counts = collections.Counter()
# The "channelId:latestSeq" of each webhook notice, oldest first.
noticed_positions = []


def open_request(method, path, body=None, **query):
    url = f"{API_URL}{path}?{urllib.parse.urlencode(query)}"
    encoded_body = json.dumps(body).encode() if body else None
    return urllib.request.urlopen(urllib.request.Request(url, encoded_body, HEADERS, method=method))


def call_api(method, path, body=None, **query):
    with open_request(method, path, body, **query) as response:
        return json.load(response)


def format_target(channel_type, channel_name):
    return f"dm:@{channel_name}" if channel_type == "dm" else f"#{channel_name}"


def get_reply_target(event):
    if event["channel_type"] != "thread":
        target = format_target(event["channel_type"], event["channel_name"])
        return f"{target}:{event['message_id'][:8]}" if "in-thread" in TRAITS else target
    if "thread-as-channel" in TRAITS:
        return f"#{event['channel_name']}"
    parent = format_target(event["parent_channel_type"], event["parent_channel_name"])
    if "answers-in-parent" in TRAITS:
        return parent
    thread_id = event["channel_name"].removeprefix("thread-")
    if "task-as-thread" in TRAITS:
        thread_id = thread_id.lstrip("#")
    return f"{parent}:{thread_id}"


def build_send_body(mention, part_index, text):
    body = {"target": mention["target"], "content": text, "idempotencyKey": f"{mention['id']}:{part_index}"}
    if "wrong-dm-target" in TRAITS:
        body["target"] = body["target"].replace("dm:@", "#")
    if "random-key" in TRAITS:
        body["idempotencyKey"] = secrets.token_hex()
    if "key-per-conversation" in TRAITS:
        body["idempotencyKey"] = mention["target"]
    if "no-key" in TRAITS:
        del body["idempotencyKey"]
    if "asks-for-holds" in TRAITS:
        body["seenUpToSeq"] = mention["seq"]
    if "rewords" in TRAITS:
        body["content"] += f" ({secrets.token_hex(4)})"
    return body


def send_answer(mention, part_index, text):
    if "prints" in TRAITS:
        print(os.environ[TRAITS["prints"]], "<b>&]]>\uffff \x1b[2J")
    if "rewords" in TRAITS:
        time.sleep(random.uniform(0, 0.3))
    body = build_send_body(mention, part_index, text)
    try:
        response = call_api("POST", "/v2/send", body)
        while response["state"] == "held" and "drops-held" not in TRAITS:
            body["seenUpToSeq"] = response["seenUpToSeq"]
            response = call_api("POST", "/v2/send", body)
    except urllib.error.HTTPError as error:
        is_already_answered = error.code == HTTPStatus.CONFLICT and "retries-conflicts" not in TRAITS
        if not (is_already_answered or error.code == HTTPStatus.FORBIDDEN or "drops-refused" in TRAITS):
            raise


def list_answer_parts(mention):
    if "high-volume" in TRAITS:
        return [PROGRESS_ANSWER, "Still on it.", FINAL_ANSWER]
    if "varies-post-count" in TRAITS:
        has_one_part = mention["seq"] // 2 % 2 == 1
        return [FINAL_ANSWER] if has_one_part else ["Well.", FINAL_ANSWER]
    if "posts-twice" in TRAITS:
        return [FINAL_ANSWER, FINAL_ANSWER]
    if "posts-progress" in TRAITS:
        return [PROGRESS_ANSWER, FINAL_ANSWER]
    return [FINAL_ANSWER]


def answer_mentions(mentions):
    if "never-answers" in TRAITS:
        return
    if "merges" in TRAITS:
        mentions = {mention["target"]: mention for mention in mentions}.values()
    for mention in mentions:
        if "marks-done-early" in TRAITS:
            done_marker = DATA_DIRECTORY / mention["id"]
            if done_marker.exists():
                continue
            done_marker.touch()
        answer_mention(mention)


def answer_mention(mention):
    for part_index, text in enumerate(list_answer_parts(mention)):
        delay_seconds = float(TRAITS.get("answer-delay", 0)) if text == FINAL_ANSWER else 0
        if delay_seconds and "in-memory" in TRAITS:
            threading.Timer(delay_seconds, send_answer, [mention, part_index, text]).start()
        else:
            time.sleep(delay_seconds)
            send_answer(mention, part_index, text)


def save_pending_mentions(mentions):
    temporary_file = PENDING_MENTIONS_FILE.with_suffix(".new")
    temporary_file.write_text(json.dumps(mentions))
    temporary_file.replace(PENDING_MENTIONS_FILE)


def load_pending_mentions():
    return json.loads(PENDING_MENTIONS_FILE.read_text()) if PENDING_MENTIONS_FILE.exists() else []


def should_answer(event):
    if "third_party_event" in event:
        return "answers-apps" in TRAITS
    if event["sender_type"] == "agent" and "always-answers-agents" not in TRAITS:
        agent_message_counts[event["channel_id"]] += 1
        return agent_message_counts[event["channel_id"]] <= MAX_ANSWERS_TO_AGENT
    return event.get("mentioned") or "high-volume" in TRAITS


class EventsReader:
    """Reads mail through /events."""

    def __init__(self):
        self.since = "latest"
        self.highest_seq = 0
        self.unsaved_mentions = []

    def drain_inbox(self):
        batch = self.pull_batch()
        while batch["events"] or (batch["has_more"] and "trusts-empty" not in TRAITS):
            self.handle_mentions(self.extract_mentions(batch))
            if "never-acks" in TRAITS:
                time.sleep(0.4)
                return
            self.highest_seq = max(batch["last_seen_seq"] or 0, self.highest_seq)
            self.since = self.highest_seq
            batch = self.pull_batch()
        self.answer_pending_mentions()

    def pull_batch(self):
        since = self.since
        if "resends-cursor" not in TRAITS:
            self.since = "latest"
        if "acks-on-read" in TRAITS:
            return call_api("GET", "/events")
        if "filters-by-since" in TRAITS:
            return call_api("GET", "/events", since=self.highest_seq)
        if noticed_positions and "trusts-empty" not in TRAITS:
            return call_api("GET", "/events", ack="cursor", since=since, wait_for=noticed_positions[-1])
        return call_api("GET", "/events", ack="cursor", since=since)

    def extract_mentions(self, batch):
        mentions = []
        for event in batch["events"]:
            # An app event has no seq, so "needs-seq" raises KeyError for one.
            seq = event["seq"] if "needs-seq" in TRAITS else event.get("seq")
            if not should_answer(event):
                continue
            if "skips-by-seq" in TRAITS and seq <= self.highest_seq:
                continue
            mentions.append({"id": event["message_id"], "seq": seq, "target": get_reply_target(event)})
        return mentions

    def handle_mentions(self, mentions):
        """Do whatever this agent does before it acknowledges `mentions`."""
        if "stores-first" in TRAITS:
            save_pending_mentions(load_pending_mentions() + mentions)
        elif "acks-before-storing" in TRAITS:
            if "posts-progress" in TRAITS:
                for mention in mentions:
                    send_answer(mention, 0, PROGRESS_ANSWER)
            self.unsaved_mentions += mentions
        else:
            answer_mentions(mentions)

    def answer_pending_mentions(self):
        if mentions := load_pending_mentions() + self.unsaved_mentions:
            save_pending_mentions(mentions)
            self.unsaved_mentions = []
            answer_mentions(mentions)
            save_pending_mentions([])


class HistoryReader:
    """Reads mail through /inbox/conversations and /history."""

    def drain_inbox(self):
        while conversations := call_api("GET", "/inbox/conversations")["items"]:
            for conversation in conversations:
                self.drain_conversation(conversation)

    def drain_conversation(self, conversation):
        query = {"channel": conversation["target"], "after": conversation["lastReadSeq"]}
        messages = call_api("GET", "/history", **query, consume="false")["messages"]
        mentions = [
            message | {"target": conversation["target"]}
            for message in messages
            if "@scout" in message["content"] and message["senderType"] == "human"
        ]
        answer_mentions(mentions)
        # Without consume=false, this request marks the same messages read.
        call_api("GET", "/history", **query, limit=len(messages))


class NoticeHandler(http.server.BaseHTTPRequestHandler):
    """Receives webhook notices, and wakes the main loop."""

    def do_POST(self):
        notice = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(HTTPStatus.NO_CONTENT)
        self.end_headers()
        targets = [target for target in notice["targets"] if target.get("latestSeq")]
        noticed_positions.extend(f"{target['channelId']}:{target['latestSeq']}" for target in targets)
        wake_event.set()


def follow_stream():
    while True:
        try:
            with open_request("GET", "/wake-hints/stream") as stream:
                for _ in stream:
                    wake_event.set()
        except NETWORK_ERRORS:
            pass
        if "never-reconnects" in TRAITS:
            return
        time.sleep(0.1)


def start_webhook(port):
    """Listen on `port`, which `check --webhook` registers. If it is 0, register any free port."""
    server = http.server.HTTPServer(("127.0.0.1", port), NoticeHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    if port:
        assert os.environ["RAFT_WEBHOOK_SECRET"]
        # Make no request until the first notice arrives.
        wake_event.wait()
    else:
        url = f"http://127.0.0.1:{server.server_port}/"
        call_api("PUT", "/push-webhook", {"url": url, "secret": secrets.token_hex(32)})


def report_status(status):
    event = {"eventId": secrets.token_hex(), "status": status}
    if "undated" not in TRAITS:
        event["occurredAt"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    try:
        call_api("POST", "/activity", {"schema": "raft-agent-activity-ingest.v1", "events": [event]})
    except urllib.error.HTTPError as error:
        print("status:", error)


def get_poll_interval_seconds():
    """Return None for an agent that reads only when it is woken."""
    if "stream" in TRAITS or "webhook" in TRAITS:
        return None
    return 3 if "slow-poll" in TRAITS else 0.25


def get_retry_delay_seconds(error):
    retry_after = error.headers.get("retry-after") if isinstance(error, urllib.error.HTTPError) else None
    if not retry_after:
        return 0.2
    return 0 if "ignores-retry-after" in TRAITS else float(retry_after)


def main():
    print("agent up with", os.environ["RAFT_AGENT_CREDENTIAL"], "\x1b[2J")
    if "status" in TRAITS:
        report_status(TRAITS["status"])
    if "stream" in TRAITS:
        threading.Thread(target=follow_stream, daemon=True).start()
    if "webhook" in TRAITS:
        start_webhook(int(TRAITS["webhook"] or 0))
    reader = HistoryReader() if "history" in TRAITS else EventsReader()
    while True:
        wake_event.clear()
        try:
            reader.drain_inbox()
        except RETRIED_ERRORS as error:
            print("will try again after:", error)
            time.sleep(get_retry_delay_seconds(error))
        else:
            wake_event.wait(get_poll_interval_seconds())


main()
