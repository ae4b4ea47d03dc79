"""Stops a Python process from reaching any address but loopback. Children get it through PYTHONPATH."""

import socket


def _guard_function(function, get_host):
    def call_if_loopback(*arguments, **keywords):
        host = get_host(*arguments, **keywords)
        if host not in (None, "127.0.0.1", "::1", "localhost", b"127.0.0.1", b"::1", b"localhost"):
            raise PermissionError(f"Tests may reach only loopback, not {host}.")
        return function(*arguments, **keywords)

    return call_if_loopback


def _get_address_host(*arguments):
    return arguments[-1][0] if isinstance(arguments[-1], tuple) else None


for _name in ("connect", "connect_ex", "sendto"):
    setattr(socket.socket, _name, _guard_function(getattr(socket.socket, _name), _get_address_host))
for _name in ("getaddrinfo", "gethostbyname"):
    setattr(socket, _name, _guard_function(getattr(socket, _name), lambda host, *_, **__: host))
