"""Executes one run: alternates between asking the brain for calls and executing them, and commits each."""

import asyncio
from typing import NamedTuple

from raft_console.errors import ConsoleError
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent.brain import Brain, BrainBusyError, ModelCall, ToolCall
from raft_console.sample_agent.brain_input import BrainInputBuilder
from raft_console.sample_agent.call_executor import CallExecutor
from raft_console.sample_agent.components import AgentComponents
from raft_console.sample_agent.memory import INSTRUCTIONS_PATH
from raft_console.sample_agent.progress_events import EmitProgress, ProgressKind
from raft_console.sample_agent.runs import Run, RunOutcome, has_succeeded
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.status_reporter import StatusReporter
from raft_console.sample_agent.throttle import Throttle
from raft_console.sample_agent.timers import CLEANUP_CONVERSATION

# With mid_run = "restart", the inbox is polled at this interval while the brain is working.
_RESTART_POLL_INTERVAL_SECONDS = 0.05
_COMPACT_TEXT = "The transcript is cut after this run. Save what matters."


class _RunResult(NamedTuple):
    """How a run ended. The two flags apply to a failed run."""

    outcome: RunOutcome
    problem: str = ""
    # The run gets no more attempts.
    is_final: bool = False
    # The run is requeued, and the failure does not count as an attempt.
    is_deferred: bool = False


class RunExecutor:
    """Takes a run from its first step to its recorded outcome. Several runs may be executing at once."""

    def __init__(
        self,
        *,
        agent_name: str,
        brain: Brain,
        components: AgentComponents,
        settings: AgentSettings,
        throttle: Throttle,
        status_reporter: StatusReporter,
        emit_progress: EmitProgress,
    ) -> None:
        self._brain = brain
        self._components = components
        self._settings = settings
        self._throttle = throttle
        self._status_reporter = status_reporter
        self._emit_progress = emit_progress
        self._input_builder = BrainInputBuilder(components, agent_name, settings.instructions)
        self._call_executor = CallExecutor(components, self._input_builder, status_reporter, emit_progress)

    async def execute_run(self, run: Run) -> None:
        self._status_reporter.set_run_status(run.id, "thinking")
        result = await self._execute_steps(run)
        problem = await self._commit_result(run, result)
        self._status_reporter.finish_run(run.id, failed=result.outcome is RunOutcome.FAILED)
        description = f"run {run.id} {result.outcome}. {problem}".strip()
        self._emit_progress(ProgressKind.RUN_ENDED, run.conversation, description)

    async def _execute_steps(self, run: Run) -> _RunResult:
        step_count = 0
        while True:
            while call := run.next_call:
                if not await self._call_executor.execute_call(call, run):
                    return _RunResult(RunOutcome.PARKED, f"{call['tool']} needs your approval.")
            if self._should_merge_events(run):
                await self._merge_events(run)
                step_count = 0
            if step_count >= self._settings.max_steps:
                return self._get_step_limit_result(run)
            step_count += 1
            calls_or_result = await self._request_calls(run)
            if isinstance(calls_or_result, _RunResult):
                return calls_or_result
            if calls_or_result:
                await self._append_calls(run, calls_or_result)
            elif not self._should_merge_events(run):
                return _RunResult(RunOutcome.DONE)

    def _should_merge_events(self, run: Run) -> bool:
        return self._settings.mid_run != "wait" and bool(self._components.runs.list_new_events(run))

    async def _merge_events(self, run: Run) -> None:
        runs = self._components.runs
        async with self._components.store.write_transaction():
            runs.append_events(run, runs.list_new_events(run))

    async def _append_calls(self, run: Run, calls: list[ToolCall]) -> None:
        run.entries += map(_create_call_entry, calls)
        async with self._components.store.write_transaction():
            self._components.runs.save_run(run)

    def _get_step_limit_result(self, run: Run) -> _RunResult:
        is_blocked_by_loop_guard = (
            run.has_hit_reply_limit
            and not has_succeeded(run.calls[-1])
            and self._components.loop_guard.is_guarded(run)
        )
        if is_blocked_by_loop_guard:
            # If such runs became dead letters, another agent could fill the backlog and block people's mail.
            return _RunResult(RunOutcome.DONE)
        # A retry would only repeat the loop.
        problem = f"The brain did not finish in {self._settings.max_steps} steps."
        return _RunResult(RunOutcome.FAILED, problem, is_final=True)

    async def _request_calls(self, run: Run) -> list[ToolCall] | _RunResult:
        """Return the brain's next calls, or the result that ends the run if the step did not complete."""
        if self._throttle.is_active:
            return _RunResult(RunOutcome.INTERRUPTED, "The model's server asked for a delay.")
        memory = self._components.memory
        # The brain's input includes these files in full.
        run.seen_files[INSTRUCTIONS_PATH] = memory.read_file(INSTRUCTIONS_PATH)
        run.seen_files |= memory.get_task_progress()
        brain_task = asyncio.create_task(self._brain.choose_calls(self._input_builder.build_input(run)))
        if not await self._wait_for_brain(brain_task, run):
            return _RunResult(RunOutcome.INTERRUPTED, "Newer events came.")
        error = brain_task.exception()
        if isinstance(error, BrainBusyError):
            return self._defer_run(run, error)
        self._throttle.reset_backoff(run.conversation)
        if error:
            problem = str(error) if isinstance(error, ConsoleError) else f"The brain raised {error!r}."
            return _RunResult(RunOutcome.FAILED, problem)
        return brain_task.result()

    async def _wait_for_brain(self, brain_task: asyncio.Task[list[ToolCall]], run: Run) -> bool:
        """Return False if newer events restart the run. `brain_task` has always ended on exit."""
        can_restart = self._settings.mid_run == "restart"
        timeout_seconds = _RESTART_POLL_INTERVAL_SECONDS if can_restart else None
        try:
            while not brain_task.done():
                await asyncio.wait([brain_task], timeout=timeout_seconds)
                if can_restart and self._should_merge_events(run):
                    return False
        finally:
            brain_task.cancel()
            await asyncio.gather(brain_task, return_exceptions=True)
        return True

    def _defer_run(self, run: Run, error: BrainBusyError) -> _RunResult:
        delay_seconds = self._throttle.start_delay(run.conversation, error.retry_after_seconds)
        if delay_seconds is None:
            self._throttle.reset_backoff(run.conversation)
            return _RunResult(RunOutcome.FAILED, str(error), is_final=True)
        return _RunResult(RunOutcome.FAILED, f"Retrying in {delay_seconds:.0f} s. {error}", is_deferred=True)

    async def _commit_result(self, run: Run, result: _RunResult) -> str:
        """Apply `result` to all the components in one transaction. Return the problem that was recorded."""
        components = self._components
        inbox = components.inbox
        problem = result.problem
        pending_call = run.next_call
        async with components.store.write_transaction():
            if result.outcome is RunOutcome.DONE:
                inbox.finish_run(run.id)
                self._extend_transcript(run)
            elif result.outcome is RunOutcome.PARKED and pending_call:
                inbox.set_run_state(run.id, "parked")
                components.permissions.park_call(run.id, run.conversation, pending_call)
            elif result.outcome is RunOutcome.INTERRUPTED or result.is_deferred:
                inbox.set_run_state(run.id, "waiting")
            elif not self._retry_run(run, result):
                problem = f"Set aside. {problem}"
            if result.outcome in (RunOutcome.DONE, RunOutcome.PARKED):
                seen_seq = inbox.get_seen_seq(run.conversation)
                components.outbox.release_held_messages(run.conversation, seen_seq)
            components.loop_guard.finish_run(run)
            components.runs.finish_run(run, result.outcome, problem)
        return problem

    def _extend_transcript(self, run: Run) -> None:
        """Append the run to its conversation's transcript, and queue a `compact` run if that is too long."""
        if run.conversation == CLEANUP_CONVERSATION:
            return
        needs_compaction = self._components.memory.extend_transcript(run.conversation, run.entries)
        if needs_compaction:
            entry = {"type": "compact", "text": _COMPACT_TEXT}
            self._components.inbox.add_event(f"compact:{run.id}", run.conversation, entry)

    def _retry_run(self, run: Run, result: _RunResult) -> bool:
        """Requeue a failed run. Return False if it became a dead letter instead."""
        max_attempts = 0 if result.is_final else self._settings.max_attempts
        # Retrying the events separately isolates the one that fails, but would repeat any calls already made.
        split_events = run.event_count > 1 and not run.calls
        return self._components.inbox.retry_run(run.id, max_attempts, split_events=split_events)


def _create_call_entry(call: ToolCall) -> Json:
    entry = {"type": "call", "tool": call.tool, "arguments": call.arguments}
    if isinstance(call, ModelCall):
        entry["origin"] = call.origin
    return entry
