"""Lays out the Webhook pane, and connects its actions to the registration and the receivers."""

import re
from collections.abc import Iterable, Iterator
from typing import override

from rich.text import Text
from textual.app import ComposeResult

from raft_console.errors import RefusedError
from raft_console.journal.feed import Feed, FeedEntry
from raft_console.protocol import json_codec
from raft_console.protocol.modes import Mode
from raft_console.state.agent_state import REPLAY_IS_READ_ONLY, AgentState, DataSource
from raft_console.ui import styled_text
from raft_console.ui.action_handlers import ActionHandler, ActionHandlers
from raft_console.ui.backends import WebhookBackend
from raft_console.ui.feed_pane import FeedPane
from raft_console.ui.panes.webhook import registration_view
from raft_console.ui.styled_text import Block, StyledString
lazy from raft_console.ui import dialogs
lazy from raft_console.ui.panes.webhook import delivery_view, receiver_test, registration_prompts
lazy from raft_console.webhooks.deliveries import Delivery

_LOOPBACK_URL_PATTERN = r"http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?/"
_DELIVERY_TOO_LARGE = "This delivery was too large to keep, so it cannot be used."


class WebhookPane(FeedPane):
    """Shows the registration above the feed of deliveries to the built-in receiver."""

    NAME = "webhook"
    FEED = "deliveries"
    HELP_TEXT = """\
Raft can POST a notice to one HTTPS address whenever mail arrives. It calls this push. A notice holds no \
message text, and marks nothing read. It is signed with HMAC-SHA256 over its raw bytes, with a secret that \
you choose as the key.

An agent has only one webhook. Registering another replaces it, and the old secret cannot be read back.

After a failure Raft tries again in 5 s, 15 s, 1 min, and then every 5 min. Three answers of 404 or 410 in \
a row turn the webhook off; Raft's docs say that 401 does too. Notices do not keep the agent Online."""

    def __init__(self, backend: WebhookBackend) -> None:
        super().__init__()
        self._backend = backend
        self._last_typed_url = ""

    @property
    def _default_receiver_url(self) -> str:
        """The default URL in the resend and test forms, or "".

        Pressing Enter posts to it, so it is a known receiver's URL, and remote only if the operator typed it.
        """
        if self._last_typed_url:
            return self._last_typed_url
        registered_url = self.state.registration.url if self.state.registration else None
        if registered_url and re.match(_LOOPBACK_URL_PATTERN, registered_url):
            return registered_url
        return self.state.receiver_url or ""

    @override
    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield self.summary_view

    @override
    def select_state(self, state: AgentState) -> tuple[object, ...]:
        return (state.webhook, state.receiver_url, state.receiver_response_status)

    @override
    def get_feed(self) -> Feed:
        return self._backend.get_deliveries()

    @override
    def on_focus(self) -> None:
        if self.console.is_connected:
            self._backend.refresh_if_stale()

    @override
    def get_badge(self) -> StyledString:
        return registration_view.get_badge(self.state.registration)

    @override
    def get_footnote(self) -> str:
        if not self.state.receiver_url:
            return ""
        _, _, port = self.state.receiver_url.rstrip("/").rpartition(":")
        return f"port {port} answers {self.state.receiver_response_status or 200}"

    @override
    def build_summary(self) -> Iterator[Text]:
        registration = self.state.registration
        if registration is None or self.state.get_failure(DataSource.WEBHOOK):
            yield self.build_placeholder(DataSource.WEBHOOK)
        else:
            yield registration_view.render_summary(registration, self.console.now())
        newest_entry = self.get_feed().get_newest() if self.console.is_connected else None
        if newest_entry:
            yield self.render_entry(newest_entry, self.size.width)

    @override
    def build_heading(self) -> Iterator[Block]:
        yield from styled_text.render_error(self.state.get_failure(DataSource.WEBHOOK))
        if snapshot := self.state.webhook:
            yield from registration_view.render_details(snapshot, self.state.rules, self.console.now())
            yield styled_text.BLANK
        elif self.state.mode is Mode.LOCAL:
            yield styled_text.build_line(("Local mode does not ask Raft about the webhook.", "muted"))

    @override
    def build_empty_state(self) -> Iterable[Block]:
        if self.state.receiver_url:
            text = f"Listening on {self.state.receiver_url}. Deliveries appear here."
            return styled_text.build_paragraph(text, "muted")
        if self.state.registration is None and self.state.mode is not Mode.LOCAL:
            return [] if self.state.get_failure(DataSource.WEBHOOK) else [styled_text.LOADING]
        if self.state.is_loopback:
            key = self.console.keymap.get_key("webhook.register_receiver")
            description = "registers the built-in receiver"
        else:
            key = self.console.keymap.get_key("webhook.listen")
            description = "starts a receiver for your tunnel"
        return [styled_text.build_key_hint(key, f"{description}, and its notices appear here.")]

    @override
    def render_entry(self, entry: FeedEntry, width: int) -> Text:
        return delivery_view.render_row(entry, self.console.time_formatter, width)

    @override
    def build_handlers(self) -> ActionHandlers:
        return super().build_handlers() | {
            "pane.open": ActionHandler(self.do_open, self.get_no_selection_reason),
            "pane.copy": ActionHandler(self.do_copy, self.get_no_selection_reason),
            "webhook.enable": ActionHandler(self.do_enable, self._get_enable_disabled_reason),
            "webhook.register_receiver": ActionHandler(
                self.do_register_receiver, self._get_register_receiver_disabled_reason
            ),
            "webhook.register": ActionHandler(self.do_register, self._get_register_disabled_reason),
            "webhook.unregister": ActionHandler(self.do_unregister, self._get_unregister_disabled_reason),
            "webhook.answer": ActionHandler(self.do_answer, self._get_answer_disabled_reason),
            "webhook.resend": ActionHandler(self.do_resend, self._get_resend_disabled_reason),
            "webhook.listen": ActionHandler(self.do_listen, self._get_replay_reason),
            "webhook.test": ActionHandler(self.do_test, self._get_replay_reason),
            "webhook.trace": ActionHandler(self.do_trace, self.get_no_selection_reason),
        }

    def _get_register_disabled_reason(self) -> str:
        return "Raft has not said yet whether there is a webhook." if self.state.registration is None else ""

    def _get_register_receiver_disabled_reason(self) -> str:
        if self.state.registration and not self.state.is_loopback:
            return "Raft delivers only to public https addresses. Listen, and register your tunnel's URL."
        return self._get_register_disabled_reason()

    def _get_unregister_disabled_reason(self) -> str:
        if self.state.registration and not self.state.registration.registered:
            return "No webhook is registered."
        return self._get_register_disabled_reason()

    def _get_enable_disabled_reason(self) -> str:
        if reason := self._get_unregister_disabled_reason():
            return reason
        if self.state.registration and self.state.registration.enabled:
            return "The webhook is on already."
        return ""

    def _get_answer_disabled_reason(self) -> str:
        return "" if self.state.receiver_url else "The built-in receiver is not running."

    def _get_replay_reason(self) -> str:
        return REPLAY_IS_READ_ONLY if self.state.is_replay else ""

    def _get_resend_disabled_reason(self) -> str:
        return self._get_replay_reason() or self.get_no_selection_reason()

    def _get_selected_delivery(self) -> Delivery:
        delivery = json_codec.parse_or_none(self.selected_entry.raw, Delivery)
        if delivery is None:
            raise RefusedError(_DELIVERY_TOO_LARGE)
        return delivery

    def _get_complete_delivery(self) -> Delivery:
        """Return the selected delivery. Raise RefusedError if its body was not stored in full."""
        delivery = self._get_selected_delivery()
        if not delivery.is_body_complete:
            raise RefusedError(_DELIVERY_TOO_LARGE)
        return delivery

    async def do_open(self) -> None:
        delivery = self._get_selected_delivery()
        blocks = delivery_view.render_details(delivery, self.console.time_formatter)
        raw_json = json_codec.pretty_print(delivery.body)
        await dialogs.show_details(self.console, "Delivery", blocks, raw_json=raw_json)

    def do_copy(self) -> None:
        command = self._get_complete_delivery().to_curl(self._default_receiver_url or "URL")
        self.console.copy_text(command, "the delivery as a curl command")

    async def do_trace(self) -> None:
        notice = self._get_selected_delivery().notice
        notice_target = notice.targets[0] if notice and notice.targets else None
        if not (notice_target and notice_target.latest_msg_id):
            raise RefusedError("This delivery names no message.")
        await dialogs.show_trace(
            self.console, self._backend, str(notice_target.latest_msg_id), notice_target.target
        )

    async def do_listen(self) -> None:
        if self.state.receiver_url:
            await self._backend.stop_listening()
            return
        secret = await self._backend.load_secret()
        url = await self._backend.start_listening(self.console.setup.settings.receiver_port)
        message = f"Listening on {url}."
        if not secret:
            message += (
                " No secret is known, so nothing will verify until you register or set RAFT_WEBHOOK_SECRET."
            )
        self.console.show_notification(message)

    async def do_answer(self) -> None:
        await receiver_test.prompt_response_status(self.console, self._backend)

    async def prompt_receiver_url(self, title: str) -> str | None:
        """Return the URL that the operator entered, or None if the form was cancelled."""
        fields = [dialogs.FormField("url", self._default_receiver_url)]
        values = await dialogs.prompt_fields(self.console, title, fields)
        if not values:
            return None
        (url,) = values
        if url != self._default_receiver_url:
            self._last_typed_url = url
        return url

    async def do_resend(self) -> None:
        delivery = self._get_complete_delivery()
        if url := await self.prompt_receiver_url("Resend the same bytes to"):
            await receiver_test.resend_delivery(self.console, delivery, url)

    async def do_test(self) -> None:
        identity = self.state.identity
        secret = await self._backend.load_secret()
        if secret is None or identity is None:
            raise RefusedError("No webhook secret is known to sign with.", "Set RAFT_WEBHOOK_SECRET.")
        if url := await self.prompt_receiver_url("Send test notices to"):
            await receiver_test.run_and_show_receiver_tests(self.console, url, secret, identity.agent_id)

    async def do_register_receiver(self) -> None:
        await registration_prompts.register_receiver(self.console, self._backend)

    async def do_register(self) -> None:
        await registration_prompts.register_webhook(self.console, self._backend)

    async def do_enable(self) -> None:
        await registration_prompts.enable_webhook(self.console, self._backend)

    async def do_unregister(self) -> None:
        await registration_prompts.unregister_webhook(self.console, self._backend)
