"""Every other feature, through the command line and the dashboard, at a usual size and a large one."""

import json
import os
import socket
import subprocess
import sys
import time
from unittest import mock

from raft_console.journal import tap_record
from raft_console.protocol import json_codec, notices
from raft_console.protocol.call_summaries import summarize_call
from raft_console.protocol.exchanges import Effect, Exchange
from raft_console.secret import Secret
from raft_console.system.paths import AppPaths
from tests.bench import flood
from tests.bench.measurement import (
    compute_p95,
    create_scratch_environment,
    format_milliseconds,
    measure_key_sequence,
    time_command,
)
from tests.support.bridge_files import BridgeFiles, build_wake_event, write_official_profile
from tests.support.isolation import COMMAND
from tests.support.sandbox_process import SandboxProcess
from tests.support.terminal import Terminal

SECRET = "0123456789abcdef" * 4


def time_commands(environment, *lines):
    return {f"`{line}`": time_command([COMMAND, *line.split()], environment) for line in lines}


def open_dashboard(environment, *texts, arguments=()):
    terminal = Terminal([COMMAND, *arguments], environment)
    terminal.startup_seconds = terminal.wait_for_text(*texts) - terminal.started_at
    terminal.read_output(0.5)
    return terminal


def measure_message_length(size, directory, sandbox):
    sandbox.post_message("#ops", ("word 研发 " * size)[: size - 3] + "end")
    durations = time_commands(sandbox.environment, "inbox peek #ops", "inbox pull --yes")
    with open_dashboard(sandbox.environment, "1 unread") as terminal:
        durations["open it"] = terminal.measure_key_latency("\r", "word")
        durations["go to its end"] = terminal.measure_key_latency("Gk" if size > 5000 else "z", "word")
        terminal.read_output(0.3)
        durations["help over it"] = terminal.measure_key_latency("?", "Help: Inbox")
    return durations


def measure_long_messages(size, directory, sandbox):
    for number in range(1, size + 1):
        sandbox.post_message("#ops", f"{number} word 研发 " * 300 + f"\nend{number}x")
    with open_dashboard(sandbox.environment, f"{size} unread") as terminal:
        durations = {"open it": terminal.measure_key_latency("\r", "word")}
        durations["go to its end"] = terminal.measure_key_latency("G", f"end{size}x")
        terminal.read_output(0.3)
        return durations | {"a key there": terminal.measure_key_latency("k", "word")}


def measure_transcript(size, directory, sandbox):
    for number in range(size):
        sandbox.post_message("#ops", f"@scout line {number}x" if number % 7 == 0 else f"line {number}x")
    with open_dashboard(sandbox.environment, "healthy") as terminal:
        durations = {
            "start to the verdict": terminal.startup_seconds,
            "open all of it": terminal.measure_key_latency("\r", "line 1x"),
        }
        terminal.read_output(1)
        key_latencies = measure_key_sequence(terminal, "\x04j\x04G\x15kg" * 3, "line")
        durations["a key that scrolls, p95"] = compute_p95(key_latencies)
        expected_text_by_key = {
            "1": "trace",
            "3": "listen",
            "4": "what-if",
            "5": "presets",
            "6": "6 Wire",
            "7": "7 Agent",
        }
        durations["go to the slowest pane"] = max(
            terminal.measure_key_latency(*pair) for pair in expected_text_by_key.items()
        )
        durations["the command list"] = terminal.measure_key_latency(":", "Commands")
    return durations | time_commands(sandbox.environment, "answers", "export")


def measure_tap_record(size, directory, sandbox):
    url = f"{sandbox.startup_info['url']}/internal/agent-api"
    started = time.time() - size
    calls = []
    for seq in range(1, size // 2 + 1):
        event = {"message_id": f"{seq:036}", "seq": seq, "channel_type": "dm", "channel_name": f"p{seq % 40}"}
        batch = {"events": [event | {"content": f"Question {seq}"}], "last_seen_seq": seq}
        send_body = {"target": f"dm:@p{seq % 40}", "content": "Done.", "idempotencyKey": str(seq)}
        for method, route, effect, request, reply in (
            ("GET", f"/events?ack=cursor&since={seq - 1}", Effect.CONSUMES, None, batch),
            ("POST", "/v2/send", Effect.WRITES, send_body, {"state": "sent", "messageId": f"a{seq}"}),
        ):
            bodies = {"request": json.dumps(request) if request else "", "reply": json.dumps(reply)}
            summary = summarize_call(route.partition("?")[0], 200, request, reply)
            calls.append(
                Exchange(started + len(calls), method, url + route, effect, 200, summary=summary, **bodies)
            )
    paths = AppPaths.under_directory(directory / "console")
    tap_record.append_exchanges(paths.get_tap_record_file(sandbox.startup_info["credential"]), calls)
    durations = time_commands(sandbox.environment, "traffic", "doctor --local")
    with open_dashboard(sandbox.environment, "healthy") as terminal:
        return durations | {
            "start to the verdict": terminal.startup_seconds,
            "Wire": terminal.measure_key_latency("6", "sent to"),
        }


def measure_agent_output(size, directory, sandbox):
    agent = f"import time\nfor n in range({size}): print('line', n)\nprint('all' + 'printed'); time.sleep(60)"
    with open_dashboard(
        sandbox.environment, "allprinted", arguments=["dev", "--", sys.executable, "-c", agent]
    ) as terminal:
        terminal.measure_key_latency("m", "Write to your agent")
        post_seconds = terminal.measure_key_latency("hi\r", "Needs an answer")
        terminal.send_keys("q")
        terminal.wait_for_exit()
        return {"`dev`, to the last line": terminal.startup_seconds, "a message, to the Inbox": post_seconds}


def measure_unread_conversations(size, directory, sandbox):
    for number in range(size):
        sandbox.post_message(f"#room{number}", "hello")
    durations = time_commands(sandbox.environment, "inbox list", "doctor")
    with open_dashboard(sandbox.environment, "hello") as terminal:
        return durations | {"start to the list": terminal.startup_seconds}


def measure_sandbox_messages(size, directory, sandbox):
    for number in range(size):
        last_message = sandbox.post_message(f"#room{number % 20}", "hello")
    lines = (
        "hints",
        "inbox peek #room1",
        "inbox pull --yes",
        "inbox ack --yes",
        "inbox reply #room1 hi --yes --anyway",
    )
    durations = time_commands(sandbox.environment, *lines)
    durations["`trace`"] = time_command([COMMAND, "trace", last_message["id"]], sandbox.environment)
    return durations


def measure_bridge_log(size, directory, sandbox):
    ready = sandbox.startup_info
    with mock.patch.dict(os.environ, sandbox.environment):
        bridge = BridgeFiles(
            write_official_profile(ready["url"], ready["credential"], ready["agentId"]), ready["agentId"]
        )
    bridge.write_lock(os.getpid())
    for number in range(size * 2):
        bridge.log_event(build_wake_event(f"message-{number // 3}") | {"padding": "x" * 350})
    bridge.log_event({"type": "bridge_fatal", "errorCode": "THE_END"})
    environment = sandbox.environment | {"RAFT_PROFILE": "night"}
    with open_dashboard(environment, "THE_END") as terminal:
        return time_commands(environment, "doctor --local") | {
            "start to the verdict": terminal.startup_seconds
        }


def measure_replay(size, directory, sandbox):
    header = {"format": "raft-console-export", "version": 1, "server": "http://127.0.0.1:9", "bodies": False}
    path = directory / "export.jsonl"
    with path.open("w") as file:
        print(json.dumps(header | {"agent": {"agent_id": "a", "name": "scout"}}), file=file)
        for seq in range(1, size * 10**6 // 420):
            hint = {"at": 1.8e9 + seq / 10, "kind": "hint", "target": "#played", "ref": str(seq), "seq": seq}
            print(json.dumps({"feed": "hints", **hint, "raw": flood.EVENT % ((seq,) * 4)}), file=file)
    with Terminal([COMMAND, "replay", path, "--speed", "65536"], sandbox.environment) as terminal:
        return {
            name: terminal.wait_for_text(text) - terminal.started_at
            for name, text in (("first row", "#played"), ("all of it", "ended"))
        }


def measure_notices(size, directory, sandbox):
    body = json_codec.dumps(notices.build_notice("a", [], 0)).encode()
    headers = "".join(
        f"{name}: {value}\r\n" for name, value in notices.build_headers("n", body, Secret(SECRET)).items()
    )
    request = f"POST / HTTP/1.1\r\nhost: x\r\n{headers}content-length: {len(body)}\r\n\r\n".encode() + body
    environment = sandbox.environment | {"RAFT_WEBHOOK_SECRET": SECRET}

    def time_deliveries(port, drain):
        started = time.monotonic()
        with socket.create_connection(("127.0.0.1", port)) as connection:
            for _ in range(size):
                connection.sendall(request)
                assert connection.recv(4096).startswith(b"HTTP/1.1 200")
                drain()
        return time.monotonic() - started

    with subprocess.Popen(
        [COMMAND, "webhook", "listen", "--json"], env=environment, stdout=subprocess.PIPE
    ) as listener:
        port = int(json.loads(listener.stdout.readline())["url"].rstrip("/").rpartition(":")[2])
        durations = {"`webhook listen`": time_deliveries(port, listener.stdout.readline)}
        listener.terminate()
    paths = AppPaths.under_directory(directory / "console")
    paths.config_directory.mkdir(parents=True)
    paths.settings_file.write_text(f"receiver_port = {port}")
    with open_dashboard(environment, "not registered") as terminal:
        terminal.measure_key_latency("3l", "Listening")
        return durations | {"the Webhook pane": time_deliveries(port, lambda: terminal.read_output(0.00001))}


CASES = (
    (measure_message_length, "characters in a message", 3200, 32_000),
    (measure_long_messages, "long messages in a conversation", 10, 100),
    (measure_transcript, "messages in a transcript", 1000, 10_000),
    (measure_tap_record, "calls in the tap's record", 1000, 20_000),
    (measure_agent_output, "lines that an agent prints", 100, 100_000),
    (measure_unread_conversations, "unread conversations", 500, 5000),
    (measure_sandbox_messages, "messages in the sandbox", 10_000, 100_000),
    (measure_bridge_log, "kilobytes of bridge log", 500, 5000),
    (measure_replay, "megabytes of replay", 10, 100),
    (measure_notices, "notices one after another", 100, 1000),
)


def measure_scaling():
    print("\n| Input | Step | Usual | Large |\n|---|---|---|---|")
    for measure_case, unit, usual_size, large_size in CASES:
        results = []
        for size in (usual_size, large_size):
            with (
                create_scratch_environment() as (directory, environment),
                SandboxProcess(environment) as sandbox,
            ):
                results.append(measure_case(size, directory, sandbox))
        input_label = f"{usual_size:,} and {large_size:,} {unit}"
        for step in results[0]:
            figures = " | ".join(format_milliseconds(result[step]) for result in results)
            print(f"| {input_label} | {step} | {figures} |", flush=True)
            input_label = ""
