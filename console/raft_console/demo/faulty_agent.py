"""An agent with a common beginner's mistake, which the tour diagnoses from its recorded requests."""

import httpx

from raft_console.dev import sandbox_session
from raft_console.sandbox.server import Sandbox
from raft_console.session import Session


async def reply_to_wrong_target(sandbox: Sandbox, session: Session, text: str) -> None:
    """Pull through a tap, send `text` to #name instead of dm:@name, ignore the error, and acknowledge."""
    headers = {"authorization": f"Bearer {sandbox.key.token.reveal()}"}
    async with (
        sandbox_session.serve_tap(sandbox, session) as tap_url,
        httpx.AsyncClient(
            base_url=f"{tap_url}/internal/agent-api", headers=headers, trust_env=False
        ) as client,
    ):
        response = await client.get("/events?ack=cursor&since=latest")
        batch = response.json()
        for event in batch["events"]:
            body = {
                "target": f"#{event['channel_name']}",
                "content": text,
                "idempotencyKey": event["message_id"],
            }
            await client.post("/v2/send", json=body)
        await client.get(f"/events?ack=cursor&since={batch['last_seen_seq']}")
    await session.watcher.tap.read_records()
