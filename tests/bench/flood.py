"""The same events at a set rate, as Raft's stream or appended to a file. Each carries the time it was due.

The sandbox caps hints as Raft does, so a flood needs a server of its own. It starts on a line of stdin.
"""

import json
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

RESPONSES = {
    "/": {"agentId": "bench", "agentName": "scout", "serverId": "bench"},
    "/context": {"agent": {"external": True}, "server": {"slug": "acme"}},
    "/server": {"agents": [{"name": "scout", "activity": "online"}]},
    "/push-webhook": {"registered": False},
    "/wake-hints": {"wake_hints": []},
    "/search": {"results": []},
    "/mentions": {"mentions": []},
    "/tasks": {"tasks": []},
    "/inbox/conversations": {"items": []},
}
EVENT = (
    '{"target":"#t%dx","seq":%d,"event_id":"wake-hint:%08x-3b6d-4f08-9d21-5a0c8e4b7f13",'
    '"message_id":"%08x-3b6d-4f08-9d21-5a0c8e4b7f13","channel_id":"d40b6f7e-12aa-4c39-8e55-0f9b3c6a2d81",'
    '"channel_name":"operations","channel_type":"channel","wake_reason":"message_pending"}'
)
request_times = []
streams = []


def emit_events(write, format_frame):
    """For each line `RATE COUNT` of stdin: write the events, then print the times of the requests."""
    seq = 0
    for line in sys.stdin:
        rate, count = map(int, line.split())
        started_at = time.monotonic()
        sent_count = 0
        request_times.clear()
        while sent_count < count:
            due_count = min(int((time.monotonic() - started_at) * rate) + 1, count, sent_count + 2000)
            events = [
                format_frame(
                    seq + number,
                    EVENT
                    % ((started_at + (number - 1) / rate) * 1e5, seq + number, seq + number, seq + number),
                )
                for number in range(sent_count + 1, due_count + 1)
            ]
            write("".join(events).encode())
            sent_count = due_count
            time.sleep(max(started_at + sent_count / rate - time.monotonic(), 0.001))
        seq += count
        last_target = f"#t{int((started_at + (count - 1) / rate) * 1e5)}x"
        print(json.dumps({"last": last_target, "requests": request_times}), flush=True)


class RaftStubHandler(BaseHTTPRequestHandler):
    """Serves `RESPONSES`, and keeps any other request open as the hint stream."""

    def do_GET(self):
        request_times.append(time.monotonic())
        path = self.path.partition("?")[0].removeprefix("/internal/agent-api")
        self.send_response(200)
        self.send_header("content-type", "application/json" if path in RESPONSES else "text/event-stream")
        self.end_headers()
        if path in RESPONSES:
            self.wfile.write(json.dumps(RESPONSES[path]).encode())
        else:
            streams.append(self.wfile)
            threading.Event().wait()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if sys.argv[1:]:
        with Path(sys.argv[1]).open("ab", buffering=0) as file:
            print("ready", flush=True)
            emit_events(file.write, lambda _, event: event + "\n")
    else:
        RaftStubHandler.disable_nagle_algorithm = True
        server = ThreadingHTTPServer(("127.0.0.1", 0), RaftStubHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        emit_events(
            lambda data: streams[-1].write(data),
            lambda seq, event: f"event: wake-hint\nid: {seq}\ndata: {event}\n\n",
        )
