"""Writing the relayed calls to disk, in a worker thread."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from raft_console.credentials.credential import Credential
from raft_console.journal import tap_record
from raft_console.limits import MIB
from raft_console.protocol import json_codec
from raft_console.protocol.exchanges import Exchange
from raft_console.secret import TOKEN_PREFIX
from raft_console.system.paths import AppPaths
from raft_console.system.work_queue import WorkQueue
from raft_console.tap import exchange_parser
from raft_console.tap.captured_call import CapturedCall
from raft_console.traffic import retention
from raft_console.traffic.annotator import CallAnnotator

_MAX_QUEUED_BYTES = 16 * MIB
# Limits the records that a client with invalid tokens can create. A token that Raft accepts is exempt.
_MAX_TOKEN_COUNT = 200
_PRUNE_INTERVAL_SECONDS = 3600
_DAY_SECONDS = 86_400
# For each route whose response identifies the caller, the path of keys to the agent's id.
_AGENT_ID_KEYS_BY_ROUTE = frozendict(
    {"/": ("agentId",), "/context": ("agent", "id"), "/server": ("runtimeContext", "agentId")}
)


class TapRecorder:
    """Parses captured calls and appends them to one record for each agent token, never blocking the relay.

    Both callbacks run in the worker thread. `on_exchange` receives each exchange with the file name of its
    record, or "" if it has none. `load_secrets` receives a token and its agent's id, or "" if that is
    unknown, before the token's calls are masked.
    """

    def __init__(
        self,
        paths: AppPaths,
        origin: str,
        credential: Credential | None,
        retention_days: int,
        on_exchange: Callable[[Exchange, str], None],
        load_secrets: Callable[[str, str], None],
    ) -> None:
        self._paths = paths
        self._origin = origin
        self._retention_days = retention_days
        self._on_exchange = on_exchange
        self._load_secrets = load_secrets
        self._recorded_tokens: set[str] = set()
        # Agent ids by token. An entry is removed once it is in the index on disk.
        self._unindexed_agent_ids: dict[str, str] = {}
        if credential and credential.expected_agent_ids:
            self._unindexed_agent_ids[credential.token.reveal()] = credential.expected_agent_ids[0]
        self._unwritten_count = 0
        self._next_prune_time = 0.0
        self._queue = WorkQueue(self._record_batch, _MAX_QUEUED_BYTES)

    @property
    def dropped_count(self) -> int:
        """Calls that were not recorded, because the queue was full or they could not be written."""
        return self._queue.dropped_count + self._unwritten_count

    def record_call(self, call: CapturedCall) -> None:
        """Queue `call` for the worker thread."""
        self._queue.submit_item(call, call.size)

    def close(self) -> None:
        self._queue.close()

    def _record_batch(self, calls: list[CapturedCall]) -> None:
        self._register_secrets(calls)
        parsed_exchanges = self._parse_calls(calls)
        record_names = self._write_records(parsed_exchanges)
        for token, exchange in parsed_exchanges:
            self._on_exchange(exchange, record_names.get(token, ""))
        self._prune_records_if_due()

    def _register_secrets(self, calls: list[CapturedCall]) -> None:
        """Register the secrets that `calls` may contain, before any of them is masked."""
        for call in calls:
            exchange_parser.register_relayed_secret(call)
        tokens = {exchange_parser.get_bearer_token(call) for call in calls}
        for token in tokens - self._recorded_tokens:
            if token.startswith(TOKEN_PREFIX):
                self._load_secrets(token, self._unindexed_agent_ids.get(token, ""))

    def _parse_calls(self, calls: list[CapturedCall]) -> list[tuple[str, Exchange]]:
        """Return each exchange with its token. An agent's secrets are loaded as soon as its id appears."""
        parsed_exchanges = []
        for call in calls:
            token = exchange_parser.get_bearer_token(call)
            for exchange in exchange_parser.parse_exchanges(call, self._origin):
                parsed_exchanges.append((token, exchange))
                agent_id = _extract_agent_id(exchange)
                if agent_id and token.startswith(TOKEN_PREFIX):
                    self._unindexed_agent_ids[token] = agent_id
                    self._load_secrets(token, agent_id)
        return parsed_exchanges

    def _write_records(self, parsed_exchanges: list[tuple[str, Exchange]]) -> dict[str, str]:
        """Append the exchanges to their tokens' records, and return the records' file names by token."""
        exchanges_by_token: defaultdict[str, list[Exchange]] = defaultdict(list)
        for token, exchange in parsed_exchanges:
            exchanges_by_token[token].append(exchange)
        record_names = {}
        for token, exchanges in exchanges_by_token.items():
            # A call with no agent token, such as a login, belongs in no agent's record.
            if not token.startswith(TOKEN_PREFIX):
                continue
            if not self._append_to_record(token, exchanges):
                self._unwritten_count += len(exchanges)
            if token in self._recorded_tokens:
                record_names[token] = self._paths.get_tap_record_file(token).name
        return record_names

    def _append_to_record(self, token: str, exchanges: list[Exchange]) -> bool:
        """Return False if the write failed, or if `token` would exceed _MAX_TOKEN_COUNT."""
        is_valid_token = any(exchange.succeeded for exchange in exchanges)
        is_within_limit = token in self._recorded_tokens or len(self._recorded_tokens) < _MAX_TOKEN_COUNT
        if not (is_valid_token or is_within_limit):
            return False
        self._recorded_tokens.add(token)
        record_path = self._paths.get_tap_record_file(token)
        try:
            if token in self._unindexed_agent_ids:
                tap_record.index_by_agent(self._paths, record_path, self._unindexed_agent_ids[token])
                del self._unindexed_agent_ids[token]
            tap_record.append_exchanges(record_path, exchanges, partial(self._save_retained_calls, token))
        except OSError:
            return False
        return True

    def _save_retained_calls(self, token: str, record_path: Path) -> None:
        """Save the calls that a diagnosis still needs after the record at `record_path` is rotated.

        All of the agent's records are read, because a finding can span the calls of several tokens.
        """
        reader = tap_record.TapRecordReader(self._paths, token)
        reader.follow_related_records()
        now = time.time()
        cutoff = now - self._retention_days * _DAY_SECONDS
        annotated_calls = retention.annotate_calls(
            CallAnnotator(), reader.read_new_exchanges(""), reader.read_retained_calls()
        )
        recent_calls = [call for call, _ in annotated_calls if call.exchange.at >= cutoff]
        tap_record.write_retained_calls(record_path, retention.select_retained_calls(recent_calls, now))

    def _prune_records_if_due(self) -> None:
        if time.monotonic() >= self._next_prune_time:
            self._next_prune_time = time.monotonic() + _PRUNE_INTERVAL_SECONDS
            with suppress(OSError):
                tap_record.prune_records(self._paths, self._retention_days)


def _extract_agent_id(exchange: Exchange) -> str:
    """Return the caller's agent id if the response contains it, and otherwise an empty string."""
    if not ('"agent' in exchange.reply and exchange.succeeded):
        return ""
    keys = _AGENT_ID_KEYS_BY_ROUTE.get(exchange.path)
    if keys is None:
        return ""
    value: object = json_codec.parse_or_none(exchange.reply, dict)
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
