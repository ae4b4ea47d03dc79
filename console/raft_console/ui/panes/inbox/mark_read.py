"""The Inbox's Done action: selecting conversations with marks, and marking their mail read on Raft."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from raft_console.errors import ConsoleError, RefusedError
from raft_console.protocol import addressing
from raft_console.protocol.ack import ConfirmedMail
from raft_console.protocol.messages import Mail
from raft_console.text import format_count
from raft_console.ui import styled_text
from raft_console.ui.backends import MarkReadBackend, ProgressCallback
from raft_console.ui.pane import Pane
from raft_console.ui.render_tracker import RenderTracker
from raft_console.ui.styled_text import Block
lazy from raft_console.operate.mark_read import MarkReadPlan, MarkReadResult
lazy from raft_console.ui.panes.inbox import mark_read_prompt

_PROGRESS_BAR_CELLS = 24


class MarkReadOutcome(NamedTuple):
    """What `confirm_and_mark_read` did."""

    # False if the prompt was cancelled, or if there was nothing that could be marked read.
    was_executed: bool
    # The message to scroll to, if mail addressed to the agent stays unread because it was not fully rendered.
    first_unseen: Mail | None


class _Progress(NamedTuple):
    """The state of the progress bar."""

    label: str
    completed_count: int
    total_count: int


class MarkReadController:
    """Holds the marked conversations, and runs the scan, the prompt and the requests that mark mail read.

    Mail that is addressed to the agent is marked read only if it has been drawn in full.
    """

    def __init__(self, pane: Pane, backend: MarkReadBackend) -> None:
        self._pane = pane
        self._backend = backend
        # The list holds a reference to this set, so it is only ever changed in place.
        self.marked_targets: set[str] = set()
        self._progress: _Progress | None = None
        # Serializes `mark_chatter` and `confirm_and_mark_read`.
        self._lock = asyncio.Lock()

    def render_progress_bar(self) -> Iterator[Block]:
        progress = self._progress
        if progress is None:
            return
        filled_cells = _PROGRESS_BAR_CELLS * progress.completed_count // max(progress.total_count, 1)
        yield styled_text.build_line(
            f"{progress.label} ",
            ("━" * filled_cells, "accent"),
            ("─" * (_PROGRESS_BAR_CELLS - filled_cells), "border"),
            (f" {progress.completed_count:,} of {progress.total_count:,}", "muted"),
        )

    @contextmanager
    def _show_progress(self, label: str, total_count: int) -> Iterator[ProgressCallback]:
        """Yield a callback that advances the progress bar. The bar appears at its first call."""

        def advance_progress(count: int) -> None:
            previous_count = self._progress.completed_count if self._progress else 0
            self._progress = _Progress(label, previous_count + count, total_count)
            self._pane.handle_tick()

        try:
            yield advance_progress
        finally:
            self._progress = None

    def toggle_mark(self, target: str) -> None:
        self.marked_targets.symmetric_difference_update({target})

    async def mark_chatter(self, is_eligible: Callable[[str], bool]) -> None:
        """Add to `marked_targets` each target that `is_eligible` accepts and that has only chatter."""
        console = self._pane.console
        async with self._lock:
            targets = await self._backend.list_unread_targets()
            with self._show_progress("Reading conversations", len(targets)) as on_progress:
                scan = await self._backend.scan_unread(targets, on_progress)
        self._backend.publish_unread()
        plans = [plan for plan in self._backend.build_chatter_plans(scan) if is_eligible(plan.target)]
        self.marked_targets.update(plan.target for plan in plans)
        if plans:
            counts = mark_read_prompt.format_covered_counts(plans)
            summary = f"Only chatter: {counts}. {console.keymap.get_key('inbox.done')} clears what is marked."
        else:
            summary = "No conversation holds only chatter."
        message = f"{summary} {mark_read_prompt.format_failures(scan.failures)}".strip()
        console.show_notification(message, "warning" if scan.failures else "information")

    async def confirm_and_mark_read(
        self, targets: Sequence[str], render_tracker: RenderTracker
    ) -> MarkReadOutcome:
        """Mark the mail of `targets` read, after one prompt. Raise RefusedError if none of it is unread."""
        previously_rendered = dict(render_tracker.fully_rendered)
        async with self._lock:
            with self._show_progress("Reading conversations", len(targets)) as on_progress:
                scan = await self._backend.scan_unread(targets, on_progress, reuse=True)
            # The scan can add messages to the transcript. Repaint, so that `render_tracker` records them.
            self._pane.handle_tick()
            await self._pane.wait_until_painted()
            plans = [
                self._backend.build_plan(unread, render_tracker.fully_rendered)
                for unread in scan.conversations
                if unread.mail
            ]
            if not (plans or scan.failures):
                self.marked_targets.difference_update(targets)
                raise RefusedError("Nothing here is unread.")
            executable_plans = [plan for plan in plans if plan.mail_to_mark]
            results: list[MarkReadResult] = []
            if executable_plans:
                is_confirmed = await mark_read_prompt.confirm_mark_read(
                    self._pane.console, plans, scan.failures, previously_rendered
                )
                if not is_confirmed:
                    return MarkReadOutcome(was_executed=False, first_unseen=None)
                self.marked_targets.difference_update(targets)
                results = await self._execute_plans(executable_plans)
        self._report_results(plans, results, scan.failures)
        return MarkReadOutcome(was_executed=bool(results), first_unseen=self._find_first_unseen(plans))

    async def mark_rendered_read(
        self, target: str, rendered: ConfirmedMail, reply_summary: str
    ) -> Mail | None:
        """Mark `rendered` read in `target` after a reply, and return `MarkReadOutcome.first_unseen`.

        No prompt is shown, so even chatter is marked read only if it is in `rendered`. The notification
        starts with `reply_summary`.
        """
        scan = await self._backend.scan_unread([target])
        plans = [
            self._backend.build_plan(unread, rendered, counts_chatter=False) for unread in scan.conversations
        ]
        self.marked_targets.discard(target)
        results = await self._execute_plans(plans)
        self._report_results(plans, results, scan.failures, prefix=reply_summary)
        return self._find_first_unseen(plans)

    async def _execute_plans(self, plans: Sequence[MarkReadPlan]) -> list[MarkReadResult]:
        message_count = sum(len(plan.mail_to_mark) for plan in plans)
        with self._show_progress("Marking read", message_count) as on_progress:
            results = await self._backend.execute_plans(plans, on_progress)
        self._backend.publish_read_positions()
        return results

    def _find_first_unseen(self, plans: Sequence[MarkReadPlan]) -> Mail | None:
        """Return the first remaining message of the first plan that leaves addressed mail unread."""
        agent = self._pane.state.agent
        for plan in plans:
            if not all(addressing.is_chatter(mail, agent) for mail in plan.remaining):
                return plan.remaining[0]
        return None

    def _report_results(
        self,
        plans: Sequence[MarkReadPlan],
        results: Sequence[MarkReadResult],
        scan_failures: Mapping[str, ConsoleError],
        prefix: str = "",
    ) -> None:
        """Show one notification of what was marked read, what failed and what stays unread."""
        console = self._pane.console
        failures = {
            **scan_failures,
            **{result.target: result.failure for result in results if result.failure},
        }
        cleared_count = sum(result.cleared_count for result in results)
        remaining_count = sum(len(plan.remaining) for plan in plans)
        has_unseen = self._find_first_unseen(plans) is not None

        sentences = [prefix]
        if cleared_count:
            sentences.append(f"Marked {format_count(cleared_count, 'message')} read.")
        sentences.append(mark_read_prompt.format_failures(failures))
        if has_unseen:
            advice = console.keymap.substitute_keys("{pane.page_down} reads on, and {inbox.done} clears.")
            sentences.append(f"{remaining_count:,} left that you have not seen in full: {advice}")
        elif remaining_count:
            advice = console.keymap.substitute_keys("{inbox.mark_chatter} marks it, and {inbox.done} clears.")
            sentences.append(f"{remaining_count:,} left, all chatter: {advice}")
        message = " ".join(sentence for sentence in sentences if sentence)
        console.show_notification(message, "warning" if has_unseen or failures else "information")
