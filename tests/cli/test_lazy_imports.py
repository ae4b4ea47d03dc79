"""Slow libraries are not imported before a command needs them."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "deferred_modules"),
    [
        ("cli.main", {"asyncio", "httpx", "msgspec", "textual"}),
        ("cli.commands.demo", {"httpx", "keyring", "psutil", "starlette", "uvicorn", "raft_console.sandbox"}),
    ],
)
def test_importing_a_module_loads_no_slow_library(module, deferred_modules):
    script = f"import sys, raft_console.{module}; print(*sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded_modules = set(result.stdout.split())
    assert loaded_modules & deferred_modules == set()
