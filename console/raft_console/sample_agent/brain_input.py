"""Builds the JSON object that a brain receives in each step. docs/agent.md specifies its keys."""

from raft_console.protocol import timestamps
from raft_console.protocol.json_codec import Json
from raft_console.sample_agent import tools
from raft_console.sample_agent.components import AgentComponents
from raft_console.sample_agent.memory import INSTRUCTIONS_PATH
from raft_console.sample_agent.runs import Run

CONTRACT_VERSION = 1


class BrainInputBuilder:
    """Combines a run with the current memory, timers and outbox of its conversation."""

    def __init__(self, components: AgentComponents, agent_name: str, configured_instructions: str) -> None:
        self._components = components
        self._agent_name = agent_name
        self._configured_instructions = configured_instructions
        self._tool_descriptions = [
            tools.describe_tool(name) | {"permission": permission}
            for name, permission in components.permissions.permission_by_tool.items()
        ]

    def build_input(self, run: Run) -> Json:
        components = self._components
        memory = components.memory
        stored_instructions = memory.read_file(INSTRUCTIONS_PATH)
        return {
            "version": CONTRACT_VERSION,
            "agent": self._agent_name,
            "now": timestamps.format_timestamp(components.store.clock.now()),
            "conversation": run.conversation,
            "instructions": f"{self._configured_instructions}\n{stored_instructions}".strip(),
            "index": memory.get_index(),
            "progress": memory.get_task_progress(),
            "said": components.outbox.list_recent_messages(run.conversation),
            "timers": components.timers.list_timers(run.conversation),
            "tools": self._tool_descriptions,
            "transcript": memory.get_transcript(run.conversation),
            "entries": run.entries,
        }
