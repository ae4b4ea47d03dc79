"""The composition point: the only module of the sample agent that names `Session`."""

from raft_console.sample_agent.brain import Brain
from raft_console.sample_agent.limits import DEFAULT_LIMITS, AgentLimits
from raft_console.sample_agent.notice_listener import NoticeListener
from raft_console.sample_agent.rules_brain import RulesBrain
from raft_console.sample_agent.runtime import ConsoleServices, SampleAgent
from raft_console.sample_agent.settings import AgentSettings
from raft_console.session import Session


def create_sample_agent(
    session: Session,
    settings: AgentSettings,
    brain: Brain | None = None,
    limits: AgentLimits = DEFAULT_LIMITS,
) -> SampleAgent:
    """Create an agent that uses the services of `session`. `brain` defaults to the built-in rules."""
    services = ConsoleServices(
        get_state=lambda: session.state,
        paths=session.paths,
        clock=session.clock,
        api=session.api,
        mode_control=session.mode_control,
        batch_consumer=session.batch_consumer,
        sender=session.sender,
        notice_listener=NoticeListener(session.watcher.webhook, session.signing_secret),
        run_journal_pruner=session.pruner.run,
    )
    if brain is None:
        brain = RulesBrain(session.clock, settings.think_seconds)
    agent = SampleAgent(services, brain, settings, limits)
    session.journal.failures.subscribe(agent.on_journal_failure)
    return agent
