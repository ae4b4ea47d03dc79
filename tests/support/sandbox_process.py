"""`raft-console sandbox` in a process of its own, driven through its control routes."""

import json
import subprocess

import httpx

from tests.support.isolation import COMMAND


class SandboxProcess:
    """A running sandbox. `environment` points a client at it, and `control` calls its control routes."""

    def __init__(self, environment, latency=0, agents=1):
        self.process = subprocess.Popen(
            [COMMAND, "sandbox", "--json", "--latency", f"{latency * 1000:.0f}", "--agents", str(agents)],
            env=environment,
            stdout=subprocess.PIPE,
        )
        ready = json.loads(self.process.stdout.readline())
        self.startup_info = ready
        self.environment = environment | {
            "RAFT_SERVER_URL": ready["url"],
            "RAFT_AGENT_CREDENTIAL": ready["credential"],
        }
        headers = {"authorization": f"Bearer {ready['controlToken']}"}
        self.control = httpx.Client(base_url=f"{ready['url']}/sandbox", headers=headers, trust_env=False)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.control.close()
        self.process.terminate()
        self.process.communicate()

    def post_message(self, target, content, sender="mei"):
        body = {"target": target, "sender": sender, "content": content}
        return self.control.post("/messages", json=body).raise_for_status().json()

    def list_requests(self):
        return self.control.get("/requests").json()["requests"]
