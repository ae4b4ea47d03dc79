"""A user's own webhook receiver, built from one handler function."""

from starlette.requests import Request
from starlette.responses import Response

from raft_console.system.http_server import serve_app


def serve_custom_receiver(handler):
    """Serve `handler`, which takes the body and the signature and returns a status code or a `Response`."""

    async def app(scope, receive, send):
        request = Request(scope, receive)
        response = handler(await request.body(), request.headers.get("x-raft-signature-256"))
        if isinstance(response, int):
            response = Response(status_code=response)
        await response(scope, receive, send)

    return serve_app(app)
