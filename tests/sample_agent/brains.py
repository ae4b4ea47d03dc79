"""Brains for tests. Each is a function that takes a run and returns (tool, arguments) pairs."""

import asyncio
import inspect

from raft_console.sample_agent.brain import ToolCall


class BrainError(Exception):
    """A deliberate failure of a brain."""


class FunctionBrain:
    """Adapts a function, which may be async and may return None for no calls, to the `Brain` protocol."""

    name = "scripted"

    def __init__(self, function):
        self._function = function

    async def choose_calls(self, run):
        calls = self._function(run)
        if inspect.iscoroutine(calls):
            calls = await calls
        return [ToolCall(tool, arguments) for tool, arguments in calls or []]


def list_event_texts(entries):
    return [entry["text"] for entry in entries if entry["type"] != "call"]


def echo_events(run):
    """Reply with the texts of all the run's events, joined by "+", unless the last entry is a call."""
    if run["entries"][-1]["type"] == "call":
        return []
    return [("reply", {"text": "+".join(list_event_texts(run["entries"]))})]


def ignore_events(_run):
    return []


def raise_error(_run):
    raise BrainError


async def wait_forever():
    await asyncio.Event().wait()
