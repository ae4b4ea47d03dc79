"""Loads an agent's webhook secrets from the keyring, so that the tap masks them."""

import asyncio

from raft_console.credentials import secret_store
from raft_console.protocol import json_codec
from raft_console.protocol.identity import Identity
from raft_console.system.paths import AppPaths
from raft_console.webhooks.signing import SigningSecret


class KeyringSecretLoader:
    """Reads the keyring once for each agent. It blocks, so only the recorder's thread may call it."""

    def __init__(self, paths: AppPaths, server: str) -> None:
        self._paths = paths
        self._server = server
        self._loaded_agent_ids: set[str] = set()

    def load_secrets(self, token: str, agent_id: str) -> None:
        """If `agent_id` is empty, use the identity that an earlier command saved for `token`."""
        agent_id = agent_id or self._read_saved_agent_id(token)
        if not agent_id or agent_id in self._loaded_agent_ids:
            return
        self._loaded_agent_ids.add(agent_id)
        signing_secret = SigningSecret(secret_store, self._server, lambda: agent_id)
        asyncio.run(signing_secret.load_for_masking([]))

    def _read_saved_agent_id(self, token: str) -> str:
        try:
            identity_json = self._paths.get_identity_file(self._server, token).read_bytes()
        except OSError:
            return ""
        identity = json_codec.parse_or_none(identity_json, Identity)
        return identity.agent_id if identity else ""
