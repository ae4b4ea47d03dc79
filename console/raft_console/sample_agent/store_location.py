"""Locates an agent's store directory, and the lock in it that shows whether the agent is running."""

from pathlib import Path
from urllib.parse import urlsplit

from filelock import BaseFileLock

from raft_console.protocol.identity import Identity
from raft_console.sample_agent.store import AgentStoreError, has_store
from raft_console.system import files
from raft_console.system.locks import create_file_lock
from raft_console.system.paths import AppPaths

# A directory with no store may have this file, which names the sibling directory that has the store.
_POINTER_FILE_NAME = "store-folder"
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "[::1]")


def get_store_directory(paths: AppPaths, server_url: str, identity: Identity) -> Path:
    """Return the directory of the agent's store, which is the same for every URL of its server.

    Release 0.1 named the directory after the URL. Another process may be using such a legacy directory,
    so it is not moved: a pointer file to it is written instead.
    """
    directory = paths.get_agent_directory(identity.server_id, identity.agent_id)
    pointer_path = directory / _POINTER_FILE_NAME
    try:
        if pointer_path.exists():
            return directory.with_name(pointer_path.read_text("ascii").strip())
        if has_store(directory):
            return directory
        legacy_directories = find_legacy_stores(paths, server_url, identity)
        if not legacy_directories:
            return directory
        files.write_private_file(pointer_path, legacy_directories[0].name.encode())
        return legacy_directories[0]
    except (OSError, ValueError) as error:
        raise AgentStoreError(f"The agent's store cannot be found from {pointer_path}: {error}.") from None


def find_legacy_stores(paths: AppPaths, server_url: str, identity: Identity) -> list[Path]:
    """Return the store directories that are named after `server_url` or an equivalent URL."""
    directories = (
        paths.get_legacy_agent_directory(url, identity.agent_id) for url in _list_equivalent_urls(server_url)
    )
    return [directory for directory in directories if has_store(directory)]


def create_running_lock(directory: Path) -> BaseFileLock:
    """Create the lock that the agent holds while it runs."""
    return create_file_lock(directory / "running.lock")


def _list_equivalent_urls(server_url: str) -> list[str]:
    """Return `server_url` and, if its host is a loopback name, the same URL with each of the other names."""
    netloc = urlsplit(server_url).netloc
    for host in _LOOPBACK_HOSTS:
        if host in (netloc, netloc.rpartition(":")[0]):
            aliases = [alias for alias in _LOOPBACK_HOSTS if alias != host]
            return [server_url, *(server_url.replace(host, alias, 1) for alias in aliases)]
    return [server_url]
