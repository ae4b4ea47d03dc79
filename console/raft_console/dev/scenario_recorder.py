"""Records the user's actions under `dev` as the steps of a scenario file that `check` can run."""

import re
from pathlib import Path
from typing import NamedTuple

import tomli_w

from raft_console import limits
from raft_console.errors import RefusedError
from raft_console.protocol import addressing, messages, targets
from raft_console.protocol.identity import Identity
from raft_console.protocol.json_codec import Json
from raft_console.protocol.targets import Target
from raft_console.sandbox.faults import Fault
from raft_console.sandbox.models import Post
from raft_console.sandbox.server import Sandbox
from raft_console.secret import mask_secrets
from raft_console.text import format_count

_SENDER_NAME = "you"
_APP_NAME = "ci-bot"
_CHAT_LINE_PATTERN = re.compile(r"(?:/(?P<command>\S+)\s*)?(?:(?P<channel>#\S+)\s*)?(?P<text>.*)", re.DOTALL)


class _ChatLine(NamedTuple):
    """A line from the chat box, in the form `[/command] [#channel] text`."""

    command: str | None
    channel: str | None
    text: str


class _ThreadRoot(NamedTuple):
    """The post under which `/thread` replies, and the number of the step that posted it."""

    post: Post
    step_number: int


class ScenarioRecorder:
    """Applies messages and faults to the sandbox, and records each action as a `[[step]]` table."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._steps: list[Json] = []
        # The last post outside a thread.
        self._thread_root: _ThreadRoot | None = None

    def post_message(self, line: str) -> str:
        """Post one line from the chat box, and return a description of what was posted."""
        command, channel, text = _parse_chat_line(line)
        if command == "app":
            return self._emit_app_event(text)
        if command == "thread":
            return self._post_in_thread(text)
        target = _parse_channel(channel) if channel else Target(_SENDER_NAME, is_dm=True)
        return self._post_and_record(text, target, {"target": str(target)}, is_task=command == "task")

    def inject_fault(self, fault: Fault) -> None:
        """Inject `fault`, and record those of its fields that differ from the defaults."""
        self._sandbox.inject_fault(fault)
        step: Json = {"fault": fault.name.value}
        if fault.on is not None:
            step["on"] = fault.on
        if fault.times != 1:
            step["times"] = fault.times
        if fault.seconds is not None:
            step["seconds"] = fault.seconds
        self._steps.append(step)

    def record_kill(self) -> None:
        self._steps.append({"kill": True})

    def record_advance(self, seconds: int) -> None:
        self._steps.append({"advance_seconds": seconds})

    def save_scenario(self, name: str, raw_path: str) -> str:
        """Write the steps to a new file, with secrets masked. Return the notification to show."""
        if not self._steps:
            raise RefusedError("There is nothing to save yet.", "Write to the agent first.")
        if not (name.strip() and raw_path.strip()):
            raise RefusedError("A scenario needs a name and a file.")
        header = tomli_w.dumps({"name": name.strip()})
        tables = [f"[[step]]\n{tomli_w.dumps(step)}" for step in self._steps]
        document = "\n".join([header, *tables])
        path = Path(raw_path.strip()).expanduser()
        try:
            with path.open("x", errors="replace") as file:
                file.write(mask_secrets(document))
        except OSError as error:
            raise RefusedError(f"Cannot write {path}: {error.strerror}.", "Choose another file.") from None
        return f"Saved {format_count(len(self._steps), 'step')} to {path}, for raft-console check --scenario."

    def _emit_app_event(self, summary: str) -> str:
        self._sandbox.mailbox.emit_app_event(_APP_NAME, summary, {})
        self._steps.append({"app_event": summary, "app": _APP_NAME})
        return f"app event from {_APP_NAME}: {summary}"

    def _post_in_thread(self, text: str) -> str:
        root = self._thread_root
        if root is None:
            raise RefusedError("A thread goes under your last message, and there is none yet.")
        parent = root.post.channel.target
        target = Target(parent.name, parent.is_dm, thread=root.post.id[:8])
        return self._post_and_record(text, target, {"thread_of": root.step_number}, is_task=False)

    def _post_and_record(self, text: str, target: Target, target_fields: Json, *, is_task: bool) -> str:
        """`target_fields` identify `target` in the recorded step."""
        agent = self._sandbox.agent
        post = self._sandbox.post_message(
            target, _SENDER_NAME, text, assignee=agent.name if is_task else None
        )
        mail = messages.parse_mail(post.to_event(agent))
        is_addressed = addressing.is_addressed(mail, Identity(agent.id, agent.name))
        step: Json = {"post": text, **target_fields, "sender": _SENDER_NAME}
        if is_task:
            step["task"] = True
        if is_addressed:
            # The empty pattern requires an answer, and matches any text.
            step["expect"] = ""
        self._steps.append(step)
        if not target.thread:
            self._thread_root = _ThreadRoot(post, step_number=len(self._steps))
        prefix = "task in" if is_task else "to"
        remark = "" if is_addressed else f", with no @{agent.name}"
        return f"{prefix} {target}{remark}: {text}"


def _parse_chat_line(line: str) -> _ChatLine:
    match = _CHAT_LINE_PATTERN.fullmatch(line)
    assert match, "every part of the pattern is optional"
    command = match["command"]
    if command in (None, "task"):
        chat_line = _ChatLine(command, match["channel"], match["text"])
    elif command in ("dm", "thread", "app"):
        # These commands take no channel, so a leading #name is part of the text.
        chat_line = _ChatLine(command, None, line.removeprefix(f"/{command}").strip())
    else:
        raise RefusedError(
            f"There is no /{command}.", "Use /thread, /task, /app, or /dm to send it as it is."
        )
    if not 0 < len(chat_line.text) <= limits.MAX_MESSAGE_CHARACTERS:
        raise RefusedError(
            f"A message must have from 1 to {limits.MAX_MESSAGE_CHARACTERS:,} characters,"
            f" got {len(chat_line.text):,}."
        )
    return chat_line


def _parse_channel(channel: str) -> Target:
    target = targets.parse_target(channel)
    if target is None or target != target.root:
        raise RefusedError(f"“{channel}” is not a channel.", "Write #name, then the text.")
    return target
