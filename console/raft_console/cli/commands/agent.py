"""`agent run`: runs the sample agent, with the brain that the options select."""

import asyncio
import os
from contextlib import AsyncExitStack, aclosing

import click

from raft_console.cli import options, runner
from raft_console.errors import ConsoleError
from raft_console.protocol import timestamps
from raft_console.sample_agent.brain import Brain, CommandBrain
from raft_console.sample_agent.chat_endpoint import ChatEndpoint
from raft_console.sample_agent.factory import create_sample_agent
from raft_console.sample_agent.model_brain import ModelBrain
from raft_console.sample_agent.progress_events import ProgressEvent
from raft_console.sample_agent.runtime import SampleAgent
from raft_console.sample_agent.settings import load_agent_settings
lazy from raft_console.cli import terminal

_CONSEQUENCE = (
    "The sample agent will take this agent's mail, answer in its name and report its status. If another"
    " program reads the same inbox, mail will be lost. Once a status has been reported, Raft stops"
    " working out this agent's status from hook events, for good."
)
_OFFLINE_REPORT_TIMEOUT_SECONDS = 3


@click.group()
def agent() -> None:
    """Run the sample agent that comes with the console."""


@agent.command()
@click.option(
    "--brain",
    "brain_command",
    metavar="COMMAND",
    help="Let this program decide what to do. It reads and prints JSON.",
)
@click.option("--model", metavar="NAME", help="Let this chat model answer. It needs --model-url.")
@click.option(
    "--model-url",
    metavar="URL",
    help="An OpenAI-compatible API, such as http://127.0.0.1:11434/v1. A key goes in MODEL_API_KEY.",
)
@options.yes_option
@options.json_option
@options.add_credential_options
def run(
    brain_command: str | None, model: str | None, model_url: str | None, yes: bool, as_json: bool
) -> None:
    """Run the agent until stopped. It takes mail from the inbox, replies and reports its status.

    Without --model or --brain it answers by plain rules. Its settings are in agent.toml, beside config.toml.
    """
    has_model_option = model is not None or model_url is not None
    if has_model_option and not (model and model_url and brain_command is None):
        raise click.UsageError("--model and --model-url go together, and not with --brain.")

    async def create_brain(stack: AsyncExitStack, timeout_seconds: float) -> Brain | None:
        if model and model_url:
            endpoint = await stack.enter_async_context(aclosing(ChatEndpoint(model_url, timeout_seconds)))
            await endpoint.load_api_key(os.environ)
            return ModelBrain(model, endpoint)
        if brain_command is not None:
            return CommandBrain(brain_command, timeout_seconds)
        return None

    async def run_agent() -> None:
        async with aclosing(await runner.open_session()) as session, AsyncExitStack() as stack:
            settings = load_agent_settings(session.paths)
            brain = await create_brain(stack, settings.command_seconds)
            sample_agent = create_sample_agent(session, settings, brain)
            identity = await session.watcher.confirm_identity()
            session.api.access_policy.require_expected_agent()
            terminal.confirm_action(yes or identity.is_sandbox, session.state.agent_label, _CONSEQUENCE)
            sample_agent.progress_events.subscribe(lambda event: _print_progress_event(event, as_json))
            try:
                await sample_agent.run()
            except asyncio.CancelledError, KeyboardInterrupt:
                await _report_offline(sample_agent)

    runner.run_command(run_agent(), until_stopped=True, stop_on_stdout_error=True)


def _print_progress_event(event: ProgressEvent, as_json: bool) -> None:
    fields = {
        "at": timestamps.format_timestamp(event.at),
        "kind": event.kind,
        "conversation": event.conversation,
        "text": event.text,
    }
    line = "  ".join(value for value in fields.values() if value)
    terminal.print_result(as_json, fields, [line])


async def _report_offline(sample_agent: SampleAgent) -> None:
    try:
        await asyncio.wait_for(sample_agent.report_offline(), _OFFLINE_REPORT_TIMEOUT_SECONDS)
    except ConsoleError, TimeoutError:
        terminal.print_stderr("Raft could not be told that the agent is offline.")
