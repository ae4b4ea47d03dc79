"""A second URL for a sandbox, at which each send awaits the test's `wait` before it is handled."""

from raft_console.system.http_server import serve_app


def serve_with_slow_sends(sandbox, wait):
    async def app(scope, receive, send):
        if scope["path"].endswith("/send"):
            await wait()
        await sandbox.handle_asgi(scope, receive, send)

    return serve_app(app)
