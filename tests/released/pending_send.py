"""The send that each release's journal fixture holds with an unknown outcome."""

import httpx


async def deliver_pending_send(sandbox, idempotency_key):
    """Post it to `sandbox`, as if the release's request had arrived and only its reply was lost."""
    headers = {"authorization": f"Bearer {sandbox.key.token.reveal()}"}
    message = {"target": "#ops", "content": "Deploy done", "idempotencyKey": idempotency_key}
    async with httpx.AsyncClient(headers=headers) as client:
        await client.post(f"{sandbox.url}/internal/agent-api/v2/send", json=message)
