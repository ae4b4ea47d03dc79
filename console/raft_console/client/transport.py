"""The proxy and the TLS trust settings for requests to a URL."""

import os
import ssl
import urllib.request
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx
import truststore
from socksio import SOCKSError

from raft_console.errors import RefusedError
from raft_console.protocol import urls

# Every exception that sending a request can raise. httpx does not wrap OSError or SOCKSError.
NETWORK_ERRORS = (httpx.HTTPError, OSError, SOCKSError)


class _ProxySetting(NamedTuple):
    """A proxy URL as the user wrote it, and the name of the setting that it came from."""

    name: str
    value: str


class TransportConfig:
    """How to connect to `url`. Only the proxy variable that applies is read, so no other can break it."""

    def __init__(self, url: str) -> None:
        self._is_https = url.startswith("https:")
        self._proxy = _find_proxy_setting(url)

    def create_transport(self) -> httpx.AsyncHTTPTransport:
        return httpx.AsyncHTTPTransport(verify=self.get_ssl_context(), proxy=self.get_proxy_url())

    def get_ssl_context(self) -> ssl.SSLContext:
        ca_file = os.environ.get("SSL_CERT_FILE", "") if self._is_https else ""
        return _load_ssl_context(ca_file)

    def get_proxy_url(self) -> str | None:
        """Return None for a direct connection. Raises `RefusedError` if the proxy setting is invalid."""
        if self._proxy is None:
            return None
        try:
            return _normalize_proxy_url(self._proxy.value)
        except ValueError, httpx.InvalidURL:
            # The message omits the value, which may contain a password.
            raise RefusedError(
                f"{self._proxy.name} does not name a proxy that can be used.",
                "Write it as http://host:port or socks5://host:port, or unset it.",
            ) from None

    def get_error_advice(self, error: Exception) -> str:
        """Return what the user should check after a request failed with `error`."""
        if is_certificate_error(error):
            return "Its certificate is not trusted. For a private CA, set SSL_CERT_FILE to the CA's PEM file."
        if self._proxy:
            setting_name = self._proxy.name
            return f"The request went to the proxy in {setting_name}. Check that, the URL and your network."
        return "Check the URL and your network."


def is_certificate_error(error: BaseException | None) -> bool:
    """Whether `error`, or any exception in its chain, is a failed certificate verification."""
    if error is None:
        return False
    if isinstance(error, ssl.SSLCertVerificationError):
        return True
    return is_certificate_error(error.__cause__ or error.__context__)


@cache
def _load_ssl_context(ca_file: str) -> ssl.SSLContext:
    """Trust the system's store, and `ca_file` unless it is empty. All clients share the cached context."""
    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError:
            message = f"SSL_CERT_FILE names {ca_file}, which is not a PEM certificate file."
            raise RefusedError(message) from None
    return context


def _find_proxy_setting(url: str) -> _ProxySetting | None:
    """Return the proxy setting that applies to `url`. A loopback URL is never proxied."""
    url_parts = urlsplit(url)
    proxies = urllib.request.getproxies()
    if urls.is_loopback(url) or _matches_no_proxy(url_parts.netloc, proxies.get("no", "")):
        return None
    for scheme in (url_parts.scheme, "all"):
        if proxy := proxies.get(scheme, "").strip():
            return _ProxySetting(_get_proxy_setting_name(scheme), proxy)
    return None


def _get_proxy_setting_name(scheme: str) -> str:
    for variable in (f"{scheme}_proxy", f"{scheme.upper()}_PROXY"):
        if os.environ.get(variable):
            return variable
    return "the system's proxy setting"


def _matches_no_proxy(host: str, no_proxy: str) -> bool:
    proxies = {"no": no_proxy.replace("*.", ".")}
    return bool(urllib.request.proxy_bypass_environment(host, proxies))  # type: ignore[attr-defined]


def _normalize_proxy_url(proxy: str) -> str:
    """Default the scheme to http, and read socks://, which desktop tools write, as SOCKS 5."""
    url_parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if not url_parts.hostname or url_parts.port == 0:
        raise ValueError("the proxy URL needs a host, and its port must not be 0")
    if url_parts.scheme == "socks":
        url_parts = url_parts._replace(scheme="socks5h")
    url = url_parts.geturl()
    # Raises ValueError for a scheme that httpx does not support.
    httpx.Proxy(url)
    return url
