"""A small agent whose argument selects one correct or faulty behaviour. It prints a line when it is idle."""

import json
import os
import sys
import time
import urllib.error
import urllib.request
import uuid
from datetime import UTC, datetime

BEHAVIOR = sys.argv[1]


def call_api(method, path, body=None):
    request = urllib.request.Request(
        f"{os.environ['RAFT_SERVER_URL']}/internal/agent-api{path}",
        body and json.dumps(body).encode(),
        {
            "authorization": f"Bearer {os.environ['RAFT_AGENT_CREDENTIAL']}",
            "content-type": "application/json",
        },
        method=method,
    )
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)
    except urllib.error.HTTPError:
        return {}


def report_status(status):
    event = {"eventId": str(uuid.uuid4()), "occurredAt": datetime.now(UTC).isoformat(), "status": status}
    call_api("POST", "/activity", {"schema": "raft-agent-activity-ingest.v1", "events": [event]})


def send_reply(target):
    call_api("POST", "/v2/send", {"target": target, "content": "Done.", "idempotencyKey": str(uuid.uuid4())})


def handle_event(event):
    is_dm = event["channel_type"] == "dm"
    target = ("dm:@" if is_dm else "#") + event["channel_name"]
    is_addressed = is_dm or "@scout" in event["content"] or event.get("task_number")
    if not is_addressed or event["content"] == "thanks!":
        return
    match BEHAVIOR:
        case "answers" | "answers without an ack":
            send_reply(target)
        case "answers in the thread":
            send_reply(f"{target}:{event['message_id'][:8]}")
        case "answers elsewhere":
            send_reply("#general")
        case "answers only DMs" if is_dm:
            send_reply(target)
        case "reacts":
            call_api("POST", f"/messages/{event['message_id']}/reactions", {"emoji": "👍"})
        case "claims":
            call_api("POST", "/tasks/claim", {"channel": target, "task_numbers": [event["task_number"]]})
        case "reports an error":
            report_status("error")
        case "hangs":
            report_status("working")
        case "crashes":
            print(flush=True)
            sys.exit(1)


def main():
    since = "latest"
    handled_ids = set()
    report_status("online")
    while True:
        batch = {} if BEHAVIOR == "never reads" else call_api("GET", f"/events?ack=cursor&since={since}")
        events = [event for event in batch.get("events", []) if event["message_id"] not in handled_ids]
        for event in events:
            handled_ids.add(event["message_id"])
            handle_event(event)
        since = "latest" if BEHAVIOR == "answers without an ack" or not events else batch["last_seen_seq"]
        if not events:
            print(flush=True)
            time.sleep(0.2)


main()
