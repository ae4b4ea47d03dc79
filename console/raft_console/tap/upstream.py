"""Connecting to the relay's server, with the same proxy and certificate settings as the API client."""

import asyncio
import os
from urllib.parse import unquote, urlsplit

from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio.v2 import Proxy

from raft_console.client import transport

_CONNECT_TIMEOUT_SECONDS = 30
_DEFAULT_PORTS = frozendict(http=80, https=443, socks5=1080, socks5h=1080)


class UpstreamConnectionError(Exception):
    """The connection failed. The message has the reason, and advice on what to check."""


class Upstream:
    """The server to which the relay forwards requests.

    The constructor rejects invalid proxy or certificate settings, so that they fail before the first call.
    """

    def __init__(self, server: str) -> None:
        url = urlsplit(server)
        self.origin = f"{url.scheme}://{url.netloc}"
        self.path_prefix = url.path
        self.host_header = url.netloc.encode()
        self._host = url.hostname or ""
        self._port = url.port or _DEFAULT_PORTS[url.scheme]
        self._transport_config = transport.TransportConfig(server)
        self._proxy_url = self._transport_config.get_proxy_url()
        self._ssl_context = self._transport_config.get_ssl_context() if url.scheme == "https" else None

    async def open_connection(self, protocol: asyncio.Protocol) -> object:
        """Connect `protocol`. The caller must hold a reference to the result while it uses the connection."""
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                if self._proxy_url:
                    return await self._connect_through_proxy(self._proxy_url, protocol)
                loop = asyncio.get_running_loop()
                return await loop.create_connection(
                    lambda: protocol, self._host, self._port, ssl=self._ssl_context, happy_eyeballs_delay=0.25
                )
        except (OSError, ProxyError) as error:
            raise UpstreamConnectionError(
                f"{_describe_error(error)}. {self._transport_config.get_error_advice(error)}"
            ) from None

    async def _connect_through_proxy(self, proxy_url: str, protocol: asyncio.Protocol) -> object:
        """Open a tunnel through the proxy at `proxy_url`, and start TLS in it."""
        # Only loopback is reached without TLS, and loopback is never proxied.
        assert self._ssl_context
        url = urlsplit(proxy_url)
        proxy = Proxy(
            ProxyType.SOCKS5 if url.scheme.startswith("socks") else ProxyType.HTTP,
            url.hostname or "",
            url.port or _DEFAULT_PORTS[url.scheme],
            unquote(url.username or ""),
            unquote(url.password or ""),
            rdns=True,
            proxy_ssl=self._ssl_context if url.scheme == "https" else None,
        )
        stream = await proxy.connect(self._host, self._port)
        tls_transport = await asyncio.get_running_loop().start_tls(
            stream.writer.transport, protocol, self._ssl_context, server_hostname=self._host
        )
        if tls_transport is None:
            raise ConnectionResetError
        protocol.connection_made(tls_transport)
        return stream


def _describe_error(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error).rstrip(".") or "the connection broke"
