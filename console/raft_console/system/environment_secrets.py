"""Registers the secrets in the process's environment, so that all output masks them."""

import re
from collections.abc import Mapping
from pathlib import Path

from raft_console.secret import register_secret

_SECRET_NAME = re.compile("(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"[a-z0-9+]+://[^:/@\s]*:(?P<password>[^/@\s]+)@", re.IGNORECASE)


def register_environment_secrets(environ: Mapping[str, str]) -> None:
    """Register each value whose variable is named like a secret, and each password in a URL."""
    for name, raw_value in environ.items():
        value = raw_value.strip()
        # A variable such as SSH_KEY often holds the path of a secret.
        if _SECRET_NAME.search(name) and not Path(value).exists():
            register_secret(value)
        if match := _URL_PASSWORD.match(value):
            register_secret(match["password"])
