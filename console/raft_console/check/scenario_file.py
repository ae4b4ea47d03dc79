"""Loads and validates a user's scenario from a TOML file. docs/check.md describes the format."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from raft_console import limits, settings
from raft_console.check import script_steps
from raft_console.check.scenarios import Scenario
from raft_console.check.script_steps import STEP_TYPES_BY_KEY, FaultStep, PostStep, ScriptStep
from raft_console.errors import RefusedError
from raft_console.protocol import targets
from raft_console.sandbox.agent_api import validate_fault
from raft_console.sandbox.workspace import FIRST_AGENT_NAME
from raft_console.text import format_count

_STEP_ADVICE = f"Each [[step]] has one of {', '.join(STEP_TYPES_BY_KEY)}."
_THREAD_ADVICE = "To reply under step N's message, write thread_of = N."


class _ScenarioFile(Struct, forbid_unknown_fields=True):
    """The top level of the file. Steps are converted one at a time, so that an error can name its step."""

    name: Annotated[str, Meta(min_length=1, max_length=200)]
    step: list[object] = []


def load_scenario(path: Path) -> Scenario:
    """Read the scenario in `path`. Raise `RefusedError` for the first problem in it."""
    document = settings.read_toml(path, _ScenarioFile, limits.MAX_SCENARIO_BYTES)
    if not 0 < len(document.step) <= limits.MAX_SCENARIO_STEPS:
        raise RefusedError(
            f"{path} has {format_count(len(document.step), 'step')}.",
            f"A scenario has from 1 to {limits.MAX_SCENARIO_STEPS:,} tables headed [[step]].",
        )
    steps: list[ScriptStep] = []
    for number, table in enumerate(document.step, 1):
        location = f"{path}, step {number}"
        step = _convert_step(table, location)
        if problem := _validate_step(step, steps):
            raise RefusedError(f"{location}: {problem}")
        steps.append(step)
    return Scenario(document.name, f"your own, from {path.name}", partial(script_steps.run_steps, steps))


def _convert_step(table: object, location: str) -> ScriptStep:
    type_keys = [key for key in STEP_TYPES_BY_KEY if isinstance(table, dict) and key in table]
    if not type_keys:
        raise RefusedError(f"{location}: it has no key that names the step's type.", _STEP_ADVICE)
    if len(type_keys) > 1:
        raise RefusedError(f"{location}: it has both {type_keys[0]} and {type_keys[1]}.", _STEP_ADVICE)
    return settings.convert_table(table, STEP_TYPES_BY_KEY[type_keys[0]], location)


def _validate_step(step: ScriptStep, earlier_steps: list[ScriptStep]) -> str | None:
    """Return a description of the problem with `step`, or None if it is valid."""
    match step:
        case FaultStep():
            return validate_fault(step.to_fault())
        case PostStep():
            return _validate_post(step, earlier_steps)
    return None


def _validate_post(step: PostStep, earlier_steps: list[ScriptStep]) -> str | None:
    if step.sender_name in ("", FIRST_AGENT_NAME):
        return f"sender must name someone other than the agent, which is {FIRST_AGENT_NAME}."
    try:
        re.compile(step.expect or "")
    except (re.error, RecursionError, OverflowError) as error:
        return f"expect is not a regular expression: {error}."
    if step.thread_of is None:
        return _validate_target(step.target)
    if step.thread_of > len(earlier_steps) or not isinstance(earlier_steps[step.thread_of - 1], PostStep):
        return f"thread_of = {step.thread_of} is not the number of an earlier step that posts."
    if step.target:
        return "give target or thread_of, and not both."
    return None


def _validate_target(raw_target: str) -> str | None:
    target = targets.parse_target(raw_target)
    if target is None:
        return f"target must be #channel or dm:@name. {_THREAD_ADVICE}"
    if target.thread:
        return f"a thread's id differs in each run. {_THREAD_ADVICE}"
    return None
