"""Serves the agents' summaries as Prometheus metrics. An unknown value is omitted, never reported as 0."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple, override

from prometheus_client import CollectorRegistry, make_asgi_app
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from raft_console.diagnosis.summary import SEVERITIES, AgentSummary
from raft_console.system.http_server import serve_app
from raft_console.text import sanitize_line

_NAME_PREFIX = "raft_agent_"


class _Gauge(NamedTuple):
    """A metric with at most one sample for each agent. `get_value` returns None if the value is unknown."""

    name: str
    description: str
    get_value: Callable[[AgentSummary], float | None]


_GAUGES = (
    _Gauge("unread_messages", "Messages that it has not read.", lambda summary: summary.unread),
    _Gauge(
        "oldest_ask_age_seconds",
        "Age of its oldest unanswered ask.",
        lambda summary: summary.waiting_seconds,
    ),
    _Gauge(
        "asks",
        "Asks (DMs, mentions and tasks) in the last 24 hours.",
        lambda summary: summary.totals.ask_count if summary.totals else None,
    ),
    _Gauge(
        "answered_asks",
        "Asks of the last 24 hours that it answered.",
        lambda summary: summary.totals.answered_count if summary.totals else None,
    ),
    _Gauge(
        "answer_median_seconds",
        "Median time to answer.",
        lambda summary: summary.totals.median_seconds if summary.totals else None,
    ),
    _Gauge(
        "answer_p95_seconds",
        "95th percentile of its time to answer.",
        lambda summary: summary.totals.p95_seconds if summary.totals else None,
    ),
    _Gauge(
        "last_look_timestamp_seconds",
        "When it was last looked at.",
        lambda summary: summary.diagnosis.at if summary.diagnosis else None,
    ),
)


def _create_family(name: str, description: str, *extra_labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(_NAME_PREFIX + name, description, labels=["profile", *extra_labels])


class _SummaryCollector(Collector):
    """Builds the metrics from the current summaries on each scrape. Agents not yet polled are omitted."""

    def __init__(self, summaries: Mapping[str, AgentSummary], is_firing: Callable[[str], bool]) -> None:
        self._summaries = summaries
        self._is_firing = is_firing

    @override
    def collect(self) -> Iterator[GaugeMetricFamily]:
        severities = _create_family(
            "severity", "1 for its present severity, and 0 for the others.", "severity"
        )
        verdicts = _create_family("verdict", "1, labelled with its present verdict.", "verdict")
        firing = _create_family("alert_firing", "1 while its alert, or its server's, is firing.")
        families_by_gauge = {gauge: _create_family(gauge.name, gauge.description) for gauge in _GAUGES}
        for summary in self._summaries.values():
            if summary.diagnosis is None:
                continue
            profile = sanitize_line(summary.profile)
            for severity in SEVERITIES:
                severities.add_metric([profile, severity], severity == summary.severity)
            verdicts.add_metric([profile, summary.verdict], 1)
            firing.add_metric([profile], self._is_firing(summary.profile))
            for gauge, family in families_by_gauge.items():
                value = gauge.get_value(summary)
                if value is not None:
                    family.add_metric([profile], value)
        yield from (severities, verdicts, firing, *families_by_gauge.values())


@asynccontextmanager
async def serve_metrics(
    summaries: Mapping[str, AgentSummary], is_firing: Callable[[str], bool], port: int
) -> AsyncIterator[str]:
    """Serve the metrics on `port` until exit, and yield their URL. `is_firing` takes a profile name."""
    registry = CollectorRegistry()
    registry.register(_SummaryCollector(summaries, is_firing))
    async with serve_app(make_asgi_app(registry), port) as url:
        yield f"{url}/metrics"
