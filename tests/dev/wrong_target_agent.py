"""An agent with a beginner's mistake: it answers a DM at #name instead of dm:@name."""

import json
import os
import time
import urllib.error
import urllib.request

API_URL = os.environ["RAFT_SERVER_URL"] + "/internal/agent-api"
HEADERS = {
    "authorization": "Bearer " + os.environ["RAFT_AGENT_CREDENTIAL"],
    "content-type": "application/json",
}


def call_api(path, body=None):
    """POST `body`, or GET if there is none. HTTP errors are ignored."""
    encoded_body = json.dumps(body).encode() if body else None
    request = urllib.request.Request(API_URL + path, encoded_body, HEADERS)
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError:
        return {}


print("ready", os.getpid(), os.environ.get("SCOUT_TOKEN", "with no other token"))
since = "latest"
while True:
    batch = call_api(f"/events?ack=cursor&since={since}")
    for event in batch.get("events", []):
        assert event["content"] != "crash", "[bold]boom"
        target = "#" + event["channel_name"]
        answer = {
            "target": target,
            "content": event["content"].upper(),
            "idempotencyKey": event["message_id"],
        }
        call_api("/v2/send", answer)
    since = batch.get("last_seen_seq") or "latest"
    time.sleep(0.2)
