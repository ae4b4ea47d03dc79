"""The `Credential` type, and the validation of tokens, server URLs and profile names."""

import re
from dataclasses import dataclass
from pathlib import Path

from raft_console.errors import RefusedError
from raft_console.limits import MAX_TOKEN_CHARACTERS
from raft_console.protocol import urls
from raft_console.secret import TOKEN_PREFIX, Secret

DEFAULT_SERVER = "https://api.raft.build"
_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class Credential:
    """A token, the one server that it may be sent to, and a description of its source."""

    token: Secret
    server: str
    source: str
    # The agent ids that the profile and the environment name. They are unverified until whoami replies.
    expected_agent_ids: tuple[str, ...] = ()
    agent_name: str = ""
    profile: str | None = None
    # The official CLI's directory for this profile, which is also where its bridge writes.
    profile_directory: Path | None = None

    @property
    def is_loopback(self) -> bool:
        return urls.is_loopback(self.server)


def validate_token(text: str, origin: str) -> Secret:
    """Return the token in `text`. `origin` names its source, as the subject of the error message."""
    token = text.strip().lstrip(_BYTE_ORDER_MARK)
    if problem := _find_token_problem(token):
        raise RefusedError(
            f"{origin} is not an agent token: {problem}.",
            f"Give the token alone: {TOKEN_PREFIX}, then letters, digits, - and _.",
        )
    return Secret(token)


def _find_token_problem(token: str) -> str | None:
    """The description never quotes `token`, which may be some other secret."""
    if not token:
        return "it is empty"
    if len(token) > MAX_TOKEN_CHARACTERS:
        return f"it is over the limit of {MAX_TOKEN_CHARACTERS:,} characters"
    if len(token.splitlines()) > 1:
        return "it has several lines"
    if not token.startswith(TOKEN_PREFIX):
        return f"it does not start with {TOKEN_PREFIX}"
    if not re.fullmatch(TOKEN_PREFIX + "[A-Za-z0-9_-]+", token):
        return "it is truncated, or has a space or another invalid character"
    return None


def validate_server_url(text: str) -> str:
    """Return the normalized URL, or raise `RefusedError`."""
    try:
        return urls.normalize_server_url(text)
    except ValueError as error:
        raise RefusedError(f"That server URL cannot be used. {error}") from None


def validate_profile_name(name: str) -> str:
    """Return `name`, or raise `RefusedError` if it is not safe to use as a file name."""
    if not re.fullmatch(r"\w[\w.@ -]{0,99}", name):
        raise RefusedError("A profile name may have only letters, digits, spaces, dots, @, - and _.")
    return name
