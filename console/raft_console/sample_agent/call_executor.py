"""Executes one tool call. Its effect and its result are one commit, so no call is executed twice."""

from functools import partial

from raft_console.errors import RefusedError
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent import tools
from raft_console.sample_agent.brain_input import BrainInputBuilder
from raft_console.sample_agent.components import AgentComponents
from raft_console.sample_agent.loop_guard import ReplyLoopError
from raft_console.sample_agent.progress_events import EmitProgress, ProgressKind
from raft_console.sample_agent.runs import Run
from raft_console.sample_agent.status_reporter import StatusReporter


class CallExecutor:
    """Checks a call against its tool's schema, the loop guard and the permissions, and then executes it."""

    def __init__(
        self,
        components: AgentComponents,
        input_builder: BrainInputBuilder,
        status_reporter: StatusReporter,
        emit_progress: EmitProgress,
    ) -> None:
        self._components = components
        self._input_builder = input_builder
        self._status_reporter = status_reporter
        self._emit_progress = emit_progress

    async def execute_call(self, call: Json, run: Run) -> bool:
        """Record a result in `call`, which may be a refusal. Return False if the operator must decide."""
        components = self._components
        context = self._build_context(run)
        build_brain_input = partial(self._input_builder.build_input, run)
        try:
            tool = tools.parse_call(call)
            await components.loop_guard.check_call(call, run)
            if not await components.permissions.authorize_call(call, build_brain_input):
                return False
            self._status_reporter.set_run_status(run.id, "working", f"Using {call['tool']}")
            async with components.store.write_transaction():
                components.loop_guard.record_call(call, run)
                result_fields = tool.execute_call(context) or {}
                call["result"] = {"ok": True, **result_fields}
                components.runs.save_run(run)
        except RefusedError as error:
            await self._record_refusal(call, run, error)
        return True

    def _build_context(self, run: Run) -> tools.ToolContext:
        components = self._components
        return tools.ToolContext(
            conversation=run.conversation,
            seen_seq=components.inbox.get_seen_seq(run.conversation) if run.has_messages else 0,
            memory=components.memory,
            timers=components.timers,
            outbox=components.outbox,
            seen_files=run.seen_files,
        )

    async def _record_refusal(self, call: Json, run: Run, error: RefusedError) -> None:
        call["result"] = {"ok": False, "error": str(error)}
        async with self._components.store.write_transaction():
            self._components.runs.save_run(run)
        if isinstance(error, ReplyLoopError) and not run.has_hit_reply_limit:
            run.has_hit_reply_limit = True
            self._emit_progress(ProgressKind.PROBLEM, run.conversation, str(error))
