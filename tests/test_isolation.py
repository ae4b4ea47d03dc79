"""The guard allows 127.0.0.1 alone, so 127.0.0.2 can stand in for the world without leaving the machine."""

import socket
import subprocess
import sys

import pytest


def test_the_suite_refuses_other_addresses():
    with socket.socket() as probe, pytest.raises(PermissionError, match="only loopback"):
        probe.connect(("127.0.0.2", 9))


def test_its_child_processes_do_too():
    code = "import socket; socket.create_connection(('127.0.0.2', 9))"
    assert b"only loopback" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
