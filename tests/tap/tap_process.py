"""Calling a running tap, stopping it, and reading the files that it wrote."""

import json

import httpx

API_PREFIX = "/internal/agent-api"


def create_agent_client(base_url, token):
    # Every URL is plain HTTP, and `verify=False` saves loading the system's certificates.
    return httpx.AsyncClient(base_url=base_url, headers={"authorization": f"Bearer {token}"}, verify=False)


async def stop_tap(process):
    """Terminate `tap --json`, assert a clean exit, and return the calls that it printed and its stderr."""
    process.terminate()
    stdout, stderr = await process.communicate()
    assert process.returncode == 0
    return [json.loads(line) for line in stdout.splitlines()], stderr.decode()


def read_all_files(directory):
    """Return the concatenated contents of every file under `directory`."""
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())
