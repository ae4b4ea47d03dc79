"""Runs the sample agent in the test's process, and observes it through the sandbox and its store."""

import asyncio
from contextlib import closing, suppress

import msgspec

from raft_console.protocol import targets
from raft_console.sample_agent.factory import create_sample_agent
from raft_console.sample_agent.limits import DEFAULT_LIMITS
from raft_console.sample_agent.settings import AgentSettings
from raft_console.sample_agent.store import AgentStore
from raft_console.sample_agent.store_view import StoreView
from tests.sample_agent.brains import FunctionBrain
from tests.support import polling

_SETTINGS_WITHOUT_DELAYS = frozendict(burst_seconds=0, send_gap_seconds=0, tidy_cron="")
_SELECT_PENDING_WORK = (
    "SELECT 1 FROM events WHERE state IN ('waiting', 'running')"
    " UNION SELECT 1 FROM outbox WHERE state IN ('waiting', 'held')"
)


class AgentDriver:
    """Starts and kills the agent, which uses the sandbox's clock. Its store persists between starts."""

    def __init__(self, sandbox, open_session, paths):
        self.sandbox = sandbox
        self.store_directory = paths.get_agent_directory(sandbox.workspace.id, sandbox.agent.id)
        self.view = StoreView(self.store_directory, sandbox.clock)
        self.progress_events = []
        self.session = None
        self.agent = None
        self.task = None
        self._open_session = open_session

    async def start(self, brain=None, *, webhook_secret=None, limits=DEFAULT_LIMITS, **toml_settings):
        """`brain` is a Brain, a function for FunctionBrain, or None for the built-in brain."""
        self.session = await self._open_session()
        self.session.signing_secret.current_secret = webhook_secret
        settings = msgspec.convert({**_SETTINGS_WITHOUT_DELAYS, **toml_settings}, AgentSettings)
        if callable(brain):
            brain = FunctionBrain(brain)
        self.view = StoreView(self.store_directory, self.sandbox.clock, limits)
        self.agent = create_sample_agent(self.session, settings, brain, limits)
        self.agent.progress_events.subscribe(self.progress_events.append)
        self.task = asyncio.create_task(self.agent.run())
        # Yield once, so that the agent has opened its store on return.
        await asyncio.sleep(0)

    async def kill(self):
        """Cancel the agent, which is equivalent to a crash because it has no shutdown step."""
        task = self.task
        self.task = None
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await self.session.aclose()

    async def advance_clock(self, seconds):
        await self.sandbox.scheduler.advance_clock(seconds)

    async def wait_until(self, condition):
        """Return the first true value of `condition`. If the agent fails meanwhile, raise its error."""

        def check_condition():
            if self.task and self.task.done():
                self.task.result()
            return condition()

        return await polling.wait_until(check_condition)

    async def fast_forward_until(self, condition, step_seconds=0.25):
        """Like `wait_until`, but shift the clock by `step_seconds` at each poll, to skip backoffs."""

        def shift_clock_and_check():
            self.sandbox.clock.shift(step_seconds)
            return condition()

        return await self.wait_until(shift_clock_and_check)

    async def wait_until_idle(self):
        """Wait until no mail is unread, no event is waiting or running, and no message is unsent."""
        mailbox = self.sandbox.mailbox
        await self.wait_until(lambda: not (mailbox.list_hints(None) or self.query_rows(_SELECT_PENDING_WORK)))

    async def send_and_get_reply(self, text, target="dm:@mei", sender="mei"):
        """Post `text`, and return the agent's next message in `target`."""
        reply_count = len(self.list_replies(target))
        self.sandbox.post_message(targets.parse_target(target), sender, text)
        new_replies = await self.wait_until(lambda: self.list_replies(target)[reply_count:])
        return new_replies[0]

    async def execute_calls(self, *calls, **start_options):
        """Start the agent with a brain that makes `calls` for one message, and return their results."""
        results = []

        def choose_calls(run):
            results[:] = [entry["result"] for entry in run["entries"] if entry["type"] == "call"]
            return [] if results else calls

        await self.start(choose_calls, **start_options)
        self.sandbox.post_message(targets.parse_target("dm:@mei"), "mei", "go")
        await self.wait_until_idle()
        return results

    def list_replies(self, target="dm:@mei"):
        """Return the text of each message that the agent has posted in `target`."""
        channel = self.sandbox.workspace.find_channel(targets.parse_target(target))
        if channel is None:
            return []
        return [post.content for post in channel.posts if post.sender == "scout"]

    def query_rows(self, query, *parameters):
        with closing(AgentStore(self.store_directory, self.sandbox.clock)) as store:
            return [tuple(row) for row in store.execute(query, *parameters)]

    def list_progress_texts(self, kind, conversation):
        return [
            event.text
            for event in self.progress_events
            if event.kind == kind and event.conversation == conversation
        ]

    def has_reported_backpressure(self):
        return any("waits at Raft" in event.text for event in self.progress_events)

    def list_outcomes(self):
        """Return the outcome of each run, oldest first."""
        return [run.outcome for run in reversed(self.view.get_snapshot().runs)]

    def list_parked(self):
        return self.view.get_snapshot().parked

    def get_component(self, name):
        components = self.view.get_snapshot().components
        return next(component for component in components if component.name == name)
