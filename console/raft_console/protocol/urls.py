"""Validates webhook and server URLs. Like Raft, it parses them by the WHATWG URL standard."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from ada_url import URL

from raft_console.protocol.rules import API_PREFIX

_NON_PUBLIC_NETWORKS = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.31.196.0/24 192.52.193.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24
    203.0.113.0/24 224.0.0.0/4 240.0.0.0/4
    ::/96 ::ffff:0:0/96 64:ff9b::/96 64:ff9b:1::/48 100::/64 2001::/23 2001:db8::/32 2002::/16 3fff::/20
    5f00::/16 fc00::/7 fe80::/10 ff00::/8
"""


def _parse_ip_address(url: URL) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(url.hostname.strip("[]"))
    except ValueError:
        return None


def parse_http_url(text: str) -> URL:
    """Parse `text` and drop its fragment. Raise ValueError unless it is http(s) with no user information."""
    try:
        url = URL(text.strip())
    except ValueError:
        raise ValueError("This is not a URL. Start it with https://, or on loopback with http://.") from None
    if url.protocol not in ("http:", "https:"):
        raise ValueError("The URL must start with https://, or on loopback with http://.")
    if url.username or url.password:
        raise ValueError("The URL may not include a user name or a password.")
    url.hash = ""
    return url


def is_loopback(text: str) -> bool:
    url = URL(text)
    address = _parse_ip_address(url)
    return address.is_loopback if address else url.hostname == "localhost"


def _is_public_host(url: URL) -> bool:
    address = _parse_ip_address(url)
    if address is not None:
        return not any(address in ip_network(network) for network in _NON_PUBLIC_NETWORKS.split())
    hostname = url.hostname.removesuffix(".")
    return hostname != "localhost" and not hostname.endswith(".localhost")


def normalize_webhook_url(text: str, *, allow_loopback: bool) -> str:
    """Return the URL as Raft would store it, or raise ValueError.

    `allow_loopback` also accepts plain http to a loopback address, as only the sandbox does.
    """
    url = parse_http_url(text)
    if allow_loopback and url.protocol == "http:" and is_loopback(url.href):
        return url.href
    if url.protocol != "https:":
        raise ValueError("Raft delivers only over https.")
    if not _is_public_host(url):
        raise ValueError("Raft delivers only to public addresses. Put a tunnel in front of the receiver.")
    return url.href


def normalize_server_url(text: str) -> str:
    """Return the base URL with no trailing slash. Raise ValueError if it is unsafe for a credential."""
    url = parse_http_url(text)
    if url.protocol != "https:" and not is_loopback(url.href):
        raise ValueError("A credential is sent only over https, or to this machine.")
    return url.origin + url.pathname.rstrip("/").removesuffix(API_PREFIX)
